/* The fast path: range requests over plain HTTP, whose bodies the reactor receives straight into
 * their buffers. It connects only to an address that libcurl has already reached, and ends with
 * SF_OUTCOME_USE_CURL on any reply that it does not expect. */
#ifndef SF_IO_TRANSPORTS_HTTP_FAST_H
#define SF_IO_TRANSPORTS_HTTP_FAST_H

#include "io/transports/transfer.h"

#include <sys/socket.h>

/** One host's address and idle connections. */
typedef struct {
    struct sockaddr_storage address;
    socklen_t address_bytes; /* 0 while unknown */
    sf_link idle;
} sf_http_fast;

void sf_http_fast_init(sf_http_fast *fast);
/** Close the idle connections. */
void sf_http_fast_clear(sf_http_fast *fast);

/** Note the numeric address at which libcurl reached the host. */
void sf_http_fast_learn(sf_http_fast *fast, const char *address, uint16_t port);

/** Whether the URL is plain HTTP without a user, and no proxy is set for it. Only libcurl
 * interprets no_proxy. */
bool sf_http_fast_suits(const sf_transfer *transfer);

/** Returns false, with the outcome set, if the transfer is already over. */
bool sf_http_fast_start(sf_http_fast *fast, sf_transfer *transfer);

#endif
