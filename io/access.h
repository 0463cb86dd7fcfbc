/* How one caller reaches its shards. The server outlives the process that started it, so all
 * of this comes from the client, and none from the server's environment. */
#ifndef SF_IO_ACCESS_H
#define SF_IO_ACCESS_H

#include "io/failure.h"
#include "io/url.h"

/** Borrows its strings. An unset one is empty, never NULL. */
typedef struct {
    const char *http_proxy, *https_proxy, *no_proxy;
    const char *ca_file, *ca_folder;
    const char *const *headers; /* each "Name: value" */
    uint32_t header_count;
    uint32_t stall_timeout_ms, retry_timeout_ms;
} sf_access;

/** Fill in the proxies and certificates from the usual variables. */
void sf_access_read_environment(sf_access *access);

/** Refuse a header that could split or bend a request. The message never holds its value. */
int sf_access_check_header(const char *header, sf_failure *failure);

/** The proxy for a URL, or "". no_proxy is left to libcurl. */
const char *sf_access_proxy(const sf_access *access, const sf_url *url);

/** True only if a request for `url` surely goes past the proxy. */
bool sf_access_skips_proxy(const sf_access *access, const sf_url *url);

#endif
