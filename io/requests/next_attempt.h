/* Decides what follows an attempt that has left its request unfinished: a retry, a redirect, other
 * credentials, a new signed target, or nothing. */
#ifndef SF_IO_REQUESTS_NEXT_ATTEMPT_H
#define SF_IO_REQUESTS_NEXT_ATTEMPT_H

#include "io/requests/host.h"
#include "io/requests/retry.h"

/** Returns the delay before the next attempt, or SF_RETRY_NEVER to fail the request. */
uint64_t sf_next_attempt_delay_ms(sf_attempt *attempt, unsigned *jitter_seed);

/** Let the next attempt ask the origin for a new target, unless the shard has got one meanwhile. */
void sf_attempt_forget_target(const sf_attempt *attempt);

#endif
