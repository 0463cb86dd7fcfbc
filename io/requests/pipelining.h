/* When a host may get a request on a connection that is still busy with a reply. The request then
 * arrives about when the host has sent that reply, so the connection does not idle for a round
 * trip, and the host still works on no more requests at once. Pure policy: time is an argument. */
#ifndef SF_IO_REQUESTS_PIPELINING_H
#define SF_IO_REQUESTS_PIPELINING_H

#include "io/base/base.h"

/** All zero means that the host has never failed a pipelined request. */
typedef struct {
    uint64_t pause_ms, paused_until_ms;
} sf_pipelining;

/** How long before a reply's end the next request should be sent, or 0 if only after it.
 * `round_trip_ms` is 0 if it is unknown. */
uint64_t sf_pipelining_lead_ms(const sf_pipelining *pipelining, uint64_t round_trip_ms,
                               uint64_t now_ms);

/** A pipelined request got no reply. The cause may be a passing fault, or a host that drops such
 * requests, so pipelining pauses, and each time for longer. */
void sf_pipelining_failed(sf_pipelining *pipelining, uint64_t now_ms);

#endif
