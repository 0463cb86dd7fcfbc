/* AWS's config and credentials files, which are in INI format. */
#ifndef SF_IO_CLOUD_AWS_PROFILE_H
#define SF_IO_CLOUD_AWS_PROFILE_H

#include "io/base/failure.h"
#include "io/base/vector.h"

/** A parsed file, which owns its strings. All zero is an empty file. */
typedef struct {
    sf_strings entries; /* section, name and value of each setting in turn */
} sf_aws_file;

/** A file that is missing or unreadable counts as empty. Returns 0 or a negative cause. Call
 * sf_aws_file_clear() in either case. */
int sf_aws_file_read(sf_aws_file *file, const char *path, sf_failure *failure);
void sf_aws_file_clear(sf_aws_file *file);

/** The value of a setting, borrowed from the file, or NULL if it is missing or empty. Spaces and
 * quotes in a section's name are ignored. "outer.inner" names a setting that is indented under
 * another. For an empty `name`, the result is "" if the section exists. */
const char *sf_aws_setting(const sf_aws_file *file, const char *section, const char *name);

#endif
