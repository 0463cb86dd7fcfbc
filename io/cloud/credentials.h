/* The keys or the token for one service, kept fresh. Those from a file are read again each minute,
 * and a command runs again well before what it printed expires. A renewal that fails leaves the old
 * ones in use, and is tried again.
 *
 * The service's own library is asked only once a request has been refused. Away from their clouds
 * the libraries search for many seconds, which public data should not have to wait for.
 *
 * All tenants of a pool that get their credentials in the same way share them. */
#ifndef SF_IO_CLOUD_CREDENTIALS_H
#define SF_IO_CLOUD_CREDENTIALS_H

#include "io/cloud/service.h"
#include "io/cloud/sigv4.h"
#include "io/requests/pool.h"

typedef struct sf_credentials sf_credentials;

/** Returns NULL if memory is short. */
sf_credentials *sf_credentials_acquire(const sf_tenant *tenant, sf_service service);
/** `credentials` may be NULL. */
void sf_credentials_release(sf_credentials *credentials);

/** Returns 0 with keys that are valid until the reactor runs again, and all empty for anonymous
 * access; SF_PENDING (ask again soon); or a negative cause, whose class is SF_CLASS_OUTAGE if there
 * were keys before. Only S3 has more than a token. *generation identifies the keys. */
int sf_credentials_get(sf_credentials *credentials, sf_keys *keys, uint32_t *generation,
                       sf_failure *failure);

/** Report that keys of this generation were refused. Returns whether there may be others. */
bool sf_credentials_invalidate(sf_credentials *credentials, uint32_t generation);

bool sf_credentials_are_renewable(const sf_credentials *credentials);
/** The latest token, even if it is being renewed; or "". */
const char *sf_credentials_token(const sf_credentials *credentials);
/** Why the latest renewal failed, or "". */
const char *sf_credentials_problem(const sf_credentials *credentials);

#endif
