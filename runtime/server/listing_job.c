#include "runtime/server/listing_job.h"

#include "io/locations/pattern.h"

static void end(sf_inquiry *inquiry)
{
    inquiry->has_ended = true;
    sf_wake(inquiry->ended);
}

static void on_listed(void *owner)
{
    sf_inquiry *inquiry = owner;
    sf_shard_list shards = {0};
    if (sf_lister_result(inquiry->lister, &shards, &inquiry->failure) == 0 &&
        !(inquiry->finding = sf_shard_list_pack(&shards, &inquiry->bytes)))
        sf_failure_set(&inquiry->failure, SF_CAUSE_SYSTEM, "out of memory");
    sf_shard_list_free(&shards);
    end(inquiry);
}

static void on_fetched(sf_fetch *fetch, const sf_failure *failure)
{
    sf_inquiry *inquiry = SF_CONTAINER(fetch, sf_inquiry, fetch);
    if (failure)
        inquiry->failure = *failure;
    inquiry->finding = fetch->data;
    inquiry->bytes = fetch->bytes;
    fetch->data = NULL;
    end(inquiry);
}

int sf_inquiry_start(sf_inquiry *inquiry, sf_message_type type, const sf_open *open, sf_pool *pool,
                     sf_waker ended, sf_failure *failure)
{
    *inquiry = (sf_inquiry){.type = type, .ended = ended};
    int rc = sf_open_encode(&inquiry->open, &open->feed, &open->stream, failure);
    if (rc < 0)
        return rc;
    const sf_stream_spec *stream = &inquiry->open.stream;
    inquiry->tenant = (sf_tenant){
        .pool = pool, .access = &stream->datasets->access, .max_requests = open->feed.max_requests};
    sf_tenant_make_stranger(&inquiry->stranger, &inquiry->stranger_access, &inquiry->tenant);
    inquiry->fetch =
        (sf_fetch){.tenant = &inquiry->tenant, .most_bytes = SF_MAX_LIST_BYTES, .done = on_fetched};
    if (type == SF_MESSAGE_FETCH)
        return sf_fetch_start(&inquiry->fetch, strdup(stream->locations[0]), NULL, false)
                   ? 0
                   : sf_fail_memory(failure);
    inquiry->lister =
        sf_lister_start(&inquiry->tenant, &inquiry->stranger, stream->locations, stream->hints,
                        stream->shards, (sf_waker){on_listed, inquiry});
    return inquiry->lister ? 0 : sf_fail_memory(failure);
}

void sf_inquiry_close(sf_inquiry *inquiry)
{
    sf_link_remove(&inquiry->link);
    sf_lister_close(inquiry->lister);
    sf_fetch_clear(&inquiry->fetch);
    if (inquiry->tenant.pool) {
        sf_tenant_leave(&inquiry->tenant);
        sf_tenant_leave(&inquiry->stranger);
    }
    free(inquiry->finding);
    sf_open_free(&inquiry->open);
}
