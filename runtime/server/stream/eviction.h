/* Chooses the windows to evict when memory is short. */
#ifndef SF_RUNTIME_SERVER_STREAM_EVICTION_H
#define SF_RUNTIME_SERVER_STREAM_EVICTION_H

#include "runtime/server/stream/stream.h"

/* The cost of evicting a window is the share of it, in thousandths, that would have to be fetched
 * again. */
enum {
    SF_EVICTION_FREE = 0,
    SF_EVICTION_CHEAP = 499, /* the window is more than half used up, or not needed yet */
    SF_EVICTION_FULL = 1000,
};

/** Acquire arena space, as sf_arena_acquire() does. To make room, drop unreferenced windows, and
 * then evict windows that cost at most `max_cost`, the cheapest first. Returns false if that was
 * not enough; what was evicted stays evicted. If the budget then `awaits_disk`, the stream
 * is woken to try again. */
bool sf_evict_and_acquire(sf_stream *stream, uint64_t bytes, sf_arena_limits limits,
                          uint32_t max_cost, uint64_t *offset);

#endif
