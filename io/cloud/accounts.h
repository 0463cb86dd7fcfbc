/* Finds the caller's endpoints and credentials, where each provider's own tools look for them. */
#ifndef SF_IO_CLOUD_ACCOUNTS_H
#define SF_IO_CLOUD_ACCOUNTS_H

#include "io/base/vector.h"
#include "io/locations/access.h"

/** Shell commands that print credentials. Either may be empty. */
typedef struct {
    const char *aws;     /* for S3, if the environment and the profile have no keys */
    const char *library; /* see sf_access.library_command */
} sf_key_commands;

/** Add to `access` what the locations need, and no more: feeds share reads only if their
 * `access` is equal. `owned` keeps the strings. Returns 0 or a negative cause. */
int sf_accounts_read(sf_access *access, const char *const *locations, size_t count,
                     const sf_key_commands *commands, sf_strings *owned, sf_failure *failure);

/** Move a SAS that is for more than one blob from the locations into `access`. Globs, folders and
 * lists then work with it, and the disk cache outlives it. Returns 0 or a negative cause. */
int sf_accounts_take_signatures(sf_access *access, char *const *locations, size_t count,
                                sf_strings *owned, sf_failure *failure);

#endif
