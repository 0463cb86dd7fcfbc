/* Finds the caller's endpoints and credentials, where each provider's own tools look for them. */
#ifndef SF_IO_CLOUD_ACCOUNTS_H
#define SF_IO_CLOUD_ACCOUNTS_H

#include "io/base/vector.h"
#include "io/locations/access.h"

/** Add to `access` what the locations need, and no more: feeds share reads only if their
 * `access` is equal. `aws_command` prints S3's keys if the environment and the profile have none,
 * and may be empty. `owned` keeps the strings. Returns 0 or a negative cause. */
int sf_accounts_read(sf_access *access, const char *const *locations, size_t count,
                     const char *aws_command, sf_strings *owned, sf_failure *failure);

#endif
