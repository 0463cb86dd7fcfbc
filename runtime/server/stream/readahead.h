/* Chooses the windows to load: always the one that some feed needs soonest, across the end of the
 * epoch too, for as long as the budget has room. */
#ifndef SF_RUNTIME_SERVER_STREAM_READAHEAD_H
#define SF_RUNTIME_SERVER_STREAM_READAHEAD_H

#include "runtime/server/stream/stream.h"

/** Windows are reserved only a little ahead of their requests. Any sooner, and they would take
 * cold pages where warm ones are about to come free. */
static inline uint32_t sf_readahead_max_loads(const sf_stream *stream)
{
    return stream->max_requests + stream->max_requests / 4 + 1;
}

void sf_readahead_run(sf_stream *stream);

#endif
