/* The fast path: range requests over plain HTTP, whose bodies the reactor receives straight into
 * their buffers. It ends with SF_OUTCOME_USE_CURL on any reply that it does not expect, and if it
 * cannot connect to the first address of the transfer's route.
 *
 * A transfer may follow another on its connection (HTTP pipelining). It ends with SF_OUTCOME_AGAIN
 * if that connection does not last until its turn. */
#ifndef SF_IO_TRANSPORTS_HTTP_FAST_H
#define SF_IO_TRANSPORTS_HTTP_FAST_H

#include "io/transports/transfer.h"

/** One reactor's connections that can take a request. Idle ones are closed after a while. */
typedef struct {
    sf_reactor *reactor;
    sf_link idle;     /* the latest first */
    sf_link inviting; /* whose replies are near their end, and have no follower yet */
    sf_timer expiry_timer;
} sf_http_fast;

/** `fast` must not move until it is cleared. */
void sf_http_fast_init(sf_http_fast *fast, sf_reactor *reactor);
/** Close the idle connections. */
void sf_http_fast_clear(sf_http_fast *fast);

/** Whether the URL is plain HTTP without a user, and the transfer has a route. */
bool sf_http_fast_suits(const sf_transfer *transfer);

/** Returns false, with the outcome set, if the transfer is already over. */
bool sf_http_fast_start(sf_http_fast *fast, sf_transfer *transfer);

#endif
