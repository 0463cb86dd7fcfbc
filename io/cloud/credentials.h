/* The keys for S3, or the token for GCS, kept fresh. Those from a file are read again each minute,
 * and a command runs again well before what it printed expires. */
#ifndef SF_IO_CLOUD_CREDENTIALS_H
#define SF_IO_CLOUD_CREDENTIALS_H

#include "io/cloud/sigv4.h"
#include "io/requests/fetch.h"

/** The creator sets `tenant` and `scheme`, and leaves the rest zero. */
typedef struct {
    sf_tenant *tenant;
    sf_scheme scheme;

    uint32_t generation; /* counts how often keys were loaded */
    char *id, *secret, *token;
    uint64_t renew_ms, expiry_ms;
    bool is_running;
    sf_fetch command;
    sf_failure failure; /* of the latest run of the command */
} sf_credentials;

/** Returns 0 with keys that are valid until the reactor runs again, and all empty for anonymous
 * access; SF_PENDING (ask again soon); or a negative cause. GCS has only a token. */
int sf_credentials_get(sf_credentials *credentials, sf_keys *keys, sf_failure *failure);

/** Report that keys of this generation were refused. Returns whether newer keys may be available.
 */
bool sf_credentials_invalidate(sf_credentials *credentials, uint32_t generation);

void sf_credentials_clear(sf_credentials *credentials);

/** Read a time such as "2030-01-02T03:04:05Z", which may have a fraction and an offset. */
bool sf_time_parse(const char *text, time_t *out);

#endif
