/* The general HTTP transport. libcurl handles TLS, proxies, name lookup and unusual replies. */
#ifndef SF_IO_TRANSPORTS_HTTP_CURL_H
#define SF_IO_TRANSPORTS_HTTP_CURL_H

#include "io/transports/curl_driver.h"
#include "io/transports/http_fast.h"

/** The `finished` callback to pass to sf_curl_open(). */
void sf_http_curl_finished(CURL *easy, CURLcode code);

/** If the transfer would also suit the fast path, `fast` learns the host's address from it.
 * Returns false, with the outcome set, if the transfer is already over. */
bool sf_http_curl_start(sf_curl *curl, sf_http_fast *fast, sf_transfer *transfer);

#endif
