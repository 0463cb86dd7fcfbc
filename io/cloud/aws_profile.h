/* AWS's config and credentials files. */
#ifndef SF_IO_CLOUD_AWS_PROFILE_H
#define SF_IO_CLOUD_AWS_PROFILE_H

#include "io/base/base.h"

/** A setting of the section "[section]", in which "profile NAME" may be spaced and quoted in any
 * way. "outer.inner" names a setting that is indented under another. Returns a string to free, or
 * NULL if there is none. With an empty name, "" says that the section exists. */
char *sf_aws_setting(const char *path, const char *section, const char *name);

#endif
