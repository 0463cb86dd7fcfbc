/* Limits how long a consumer that is short of memory waits for the other consumers of
 * its stream: 2 s at a stretch, and a fifth of the time in all. This is the bookkeeping, which
 * takes the time as an argument; stream/stragglers.c applies it. */
#ifndef SF_RUNTIME_SERVER_MEMORY_STRAGGLER_WAIT_H
#define SF_RUNTIME_SERVER_MEMORY_STRAGGLER_WAIT_H

#include "io/base/base.h"

/** One for each stream. All zero is the initial state. */
typedef struct {
    uint32_t started, expected; /* consumers on this machine, since the stream opened */
    bool has_timed_out;         /* so ranks that have not started are no longer expected */
    bool is_waiting;            /* a consumer whose client has no batch waits, in this pump */
    uint64_t debt;              /* rises by 4 in each ms of waiting, and falls by 1 in any other */
    uint64_t updated_ms;
} sf_straggler_wait;

/** One for each consumer. All zero is the initial state. */
typedef struct {
    bool has_started;
    bool is_straggler;  /* the others no longer wait for it, and may evict its read-ahead */
    uint64_t active_ms; /* when its client last started or released a batch */
} sf_standing;

/** Whether ranks that are expected on this machine have yet to start. */
static inline bool sf_straggler_wait_expects_more(const sf_straggler_wait *wait)
{
    return wait->started < wait->expected && !wait->has_timed_out;
}

/** Account for the time since the last call, and clear is_waiting. */
void sf_straggler_wait_update(sf_straggler_wait *wait, uint64_t now_ms);
/** When a wait that goes on from the last update has to end. */
uint64_t sf_straggler_wait_deadline_ms(const sf_straggler_wait *wait);
/** Begin or continue a wait. Returns false, and sets has_timed_out, if no time is left for it. */
bool sf_straggler_wait_continue(sf_straggler_wait *wait);

#endif
