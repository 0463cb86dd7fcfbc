/* The transport for all of HTTP: TLS, proxies, name lookup and unusual replies. */
#ifndef SF_IO_TRANSPORTS_HTTP_CURL_H
#define SF_IO_TRANSPORTS_HTTP_CURL_H

#include "io/transports/curl_driver.h"
#include "io/transports/http_fast.h"

/** For sf_curl_open(). */
void sf_http_curl_finished(CURL *easy, CURLcode code);

/** `direct` learns the host's address if the attempt would suit it.
 * Returns false, with the verdict set, if the attempt is over already. */
bool sf_http_curl_start(sf_curl *curl, sf_http_fast *direct, sf_attempt *attempt);

#endif
