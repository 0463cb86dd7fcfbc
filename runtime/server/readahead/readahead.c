#include "runtime/server/readahead/readahead.h"

#include "io/cache/block_cache.h"
#include "runtime/server/readahead/round_readahead.h"
#include "runtime/server/readahead/weave_readahead.h"
#include "runtime/server/stream/consumer.h"

/* The block caches may wait for their writes only while no client is waiting. */
static void update_cache_slack(sf_stream *stream)
{
    bool has_slack = true;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        has_slack &= !consumer->count_asked && !sf_ring_starved(consumer->batch_queue.ring);
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++)
        sf_block_cache_set_slack(stream->datasets[i].tenant.cache, has_slack);
}

void sf_readahead_run(sf_stream *stream)
{
    update_cache_slack(stream);
    stream->windows_in_run = 0;
    if (sf_stream_has_rounds(stream))
        sf_round_readahead_run(stream);
    else
        sf_weave_readahead_run(stream);
}
