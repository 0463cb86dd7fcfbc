/* The fast transport: plain-HTTP range replies, received by the reactor straight into their
 * buffer. It goes only where libcurl has been before, and hands back all that it does not expect.
 */
#ifndef SF_IO_TRANSPORTS_HTTP_FAST_H
#define SF_IO_TRANSPORTS_HTTP_FAST_H

#include "io/requests/attempt.h"

#include <sys/socket.h>

/** One host's address and idle connections. */
typedef struct {
    struct sockaddr_storage address;
    socklen_t address_bytes; /* 0 while unknown */
    sf_link idle;
} sf_http_fast;

void sf_http_fast_init(sf_http_fast *direct);
/** Close the idle connections. */
void sf_http_fast_clear(sf_http_fast *direct);

/** Note the numeric address at which libcurl reached the host. */
void sf_http_fast_learn(sf_http_fast *direct, const char *address, uint16_t port);

/** Whether the attempt is plain enough for this path, once an address is known. */
bool sf_http_fast_suits(const sf_attempt *attempt);

/** Returns false, with the verdict set, if the attempt is over already. */
bool sf_http_fast_start(sf_http_fast *direct, sf_attempt *attempt);

#endif
