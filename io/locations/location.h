/* Turns what a user wrote into a location, as url.h defines it. */
#ifndef SF_IO_LOCATIONS_LOCATION_H
#define SF_IO_LOCATIONS_LOCATION_H

#include "io/base/failure.h"

#include <stdbool.h>

/** Make a location that means the same in any process, whatever its working directory. The caller
 * frees *location. Returns 0 or a negative cause. */
int sf_url_normalize(const char *text, char **location, sf_failure *failure);

/** Whether sf_url_normalize() treats `text` as something other than a path. */
bool sf_url_has_scheme(const char *text);

/** A copy of `path` in which a leading ~ or ~USER is that home directory, as in a shell. An unknown
 * user stays as written. Returns NULL if memory is short. */
char *sf_path_expand_home(const char *path);

/** Like sf_url_normalize(), but treats `path` as a path even if it looks like a URL. */
int sf_path_absolute(const char *path, char **location, sf_failure *failure);

#endif
