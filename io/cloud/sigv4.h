/* AWS Signature Version 4, for GET requests to S3. libcurl's own signing is not used, since it
 * differs from release to release. */
#ifndef SF_IO_CLOUD_SIGV4_H
#define SF_IO_CLOUD_SIGV4_H

#include "io/base/vector.h"
#include "io/locations/url.h"

typedef struct {
    const char *id, *secret;
    const char *token; /* or "" */
} sf_keys;

/** Append the headers that sign a request, Host among them. Those of `headers` that start with
 * "x-amz-" are signed too. The URL's path and query must be in canonical form. Returns false if
 * memory is short. */
bool sf_sigv4_sign(const sf_url *url, const char *region, const sf_keys *keys, time_t now,
                   sf_strings *headers);

/** Add to `lines` the headers that begin with `start`, as "name:value", and sort them by name.
 * Returns false if memory is short. */
bool sf_canonical_headers(const sf_strings *headers, const char *start, sf_strings *lines);

#endif
