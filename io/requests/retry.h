/* Decides whether and when a request is retried. Pure policy: time and randomness are arguments. */
#ifndef SF_IO_REQUESTS_RETRY_H
#define SF_IO_REQUESTS_RETRY_H

#include "io/requests/attempt.h"

#define SF_RETRY_NEVER UINT64_MAX

/** After an attempt that met a transient fault, count it against the request. Returns how long
 * to wait before the next, or SF_RETRY_NEVER with the transfer's failure saying why not.
 * host_answered tells whether the host has ever sent a reply. */
uint64_t sf_retry_delay_ms(sf_attempt *attempt, bool host_answered, uint64_t now_ms,
                           uint32_t random);

/** Add to a failure that the host asks for a pause longer than retry_timeout. */
void sf_retry_refuse_wait(sf_failure *failure, uint64_t wait_ms);

#endif
