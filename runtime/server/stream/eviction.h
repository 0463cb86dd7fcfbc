/* Which window to give up when memory is short. */
#ifndef SF_RUNTIME_SERVER_STREAM_EVICTION_H
#define SF_RUNTIME_SERVER_STREAM_EVICTION_H

#include "runtime/server/stream/stream.h"

/* A window's worth is the share of it, in thousandths, that would have to be fetched again. */
enum {
    SF_WORTH_NOTHING = 0,
    SF_WORTH_LITTLE = 499, /* more than half used up, or not needed yet */
    SF_WORTH_ALL = 1000,
};

/** Acquire arena space, evicting windows worth at most most_worth, the least first. */
bool sf_evict_and_acquire(sf_stream *stream, uint64_t bytes, sf_arena_limits limits,
                          uint32_t max_worth, uint64_t *offset);

#endif
