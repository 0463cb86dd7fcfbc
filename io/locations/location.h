/* From what a user wrote to a location, as url.h describes it. */
#ifndef SF_IO_LOCATIONS_LOCATION_H
#define SF_IO_LOCATIONS_LOCATION_H

#include "io/base/failure.h"

#include <stdbool.h>

/** It means the same in any process. The caller frees *location. */
int sf_url_normalize(const char *text, char **location, sf_failure *failure);

/** Whether sf_url_normalize() takes it for anything but a path. */
bool sf_url_has_scheme(const char *text);

/** A copy of `path` in which a leading ~ or ~USER is that home directory, as in a shell. An unknown
 * user stays as written. Returns NULL if memory is short. */
char *sf_path_expand_home(const char *path);

/** sf_url_normalize() for a path, whatever it looks like. */
int sf_path_absolute(const char *path, char **location, sf_failure *failure);

#endif
