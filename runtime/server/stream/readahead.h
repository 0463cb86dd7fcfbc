/* Chooses the windows to load. It always takes the one that some consumer needs soonest, across the
 * end of an epoch too, for as long as the budget has room. */
#ifndef SF_RUNTIME_SERVER_STREAM_READAHEAD_H
#define SF_RUNTIME_SERVER_STREAM_READAHEAD_H

#include "runtime/server/stream/stream.h"

/** How many windows may be loading at once. This is only a little above max_requests, because a
 * window that reserved its memory sooner would take cold pages where warm ones are about to come
 * free. */
static inline uint32_t sf_readahead_max_loads(const sf_stream *stream)
{
    return stream->max_requests + stream->max_requests / 4 + 1;
}

/** Start the loads that there is room for. Call it in each pump of a ready stream, after the batch
 * planner, which says what is needed now. An error in a needed window fails its consumer. */
void sf_readahead_run(sf_stream *stream);

#endif
