/* Runs libcurl's transfers on the reactor. */
#ifndef SF_IO_TRANSPORTS_CURL_DRIVER_H
#define SF_IO_TRANSPORTS_CURL_DRIVER_H

#include "io/reactor/reactor.h"

#include <curl/curl.h>

typedef struct sf_curl {
    CURLM *multi;
    sf_reactor *reactor;
    sf_timer timer;
    sf_link sockets;
    /** A transfer in `multi` has ended. Called outside of libcurl. */
    void (*finished)(CURL *easy, CURLcode code);
} sf_curl;

/** Returns 0 or SF_CAUSE_SYSTEM. `curl` must not move until it is closed. */
int sf_curl_open(sf_curl *curl, sf_reactor *reactor, void (*finished)(CURL *, CURLcode),
                 sf_failure *failure);
/** Every transfer must have been removed from `multi`. */
void sf_curl_close(sf_curl *curl);

#endif
