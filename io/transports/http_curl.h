/* The general HTTP transport. libcurl handles TLS, proxies and unusual replies. */
#ifndef SF_IO_TRANSPORTS_HTTP_CURL_H
#define SF_IO_TRANSPORTS_HTTP_CURL_H

#include "io/transports/curl_driver.h"
#include "io/transports/transfer.h"

/** The `finished` callback to pass to sf_curl_open(). */
void sf_http_curl_finished(CURL *easy, CURLcode code);

/** Returns false, with the outcome set, if the transfer is already over. */
bool sf_http_curl_start(sf_curl *curl, sf_transfer *transfer);

#endif
