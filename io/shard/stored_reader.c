#include "io/shard/stored_reader.h"

#include "io/cache/aligned_read.h"
#include "io/shard/spool.h"

void sf_origin_read(sf_request *request)
{
    sf_shard *shard = request->shard;
    if (!shard->spools.stored && shard->pinned && !shard->server.ignores_range) {
        sf_request_submit(request);
        return;
    }
    if (!shard->spools.stored)
        shard->spools.stored = sf_spool_open_stored(shard, sf_request_submit);
    sf_spool_read(shard->spools.stored, request);
}

static void read_through_cache(sf_request *request)
{
    sf_block_cache_read(request, sf_origin_read);
}

void sf_stored_read(sf_request *request)
{
    if (request->shard->tenant->cache && request->shard->pinned)
        sf_aligned_read(request, read_through_cache);
    else
        sf_origin_read(request);
}
