#include "runtime/server/listing_job.h"

#include "io/cloud/provider.h"
#include "io/locations/pattern.h"

static void end(sf_listing_job *listing_job)
{
    listing_job->has_ended = true;
    sf_wake(listing_job->ended);
}

static void on_listed(void *owner)
{
    sf_listing_job *listing_job = owner;
    sf_shard_list shards = {0};
    if (sf_lister_result(listing_job->lister, &shards, &listing_job->failure) == 0 &&
        !(listing_job->result = sf_shard_list_pack(&shards, &listing_job->bytes)))
        sf_failure_set(&listing_job->failure, SF_CAUSE_SYSTEM, "out of memory");
    sf_shard_list_free(&shards);
    end(listing_job);
}

static void on_fetched(sf_fetch *fetch, const sf_failure *failure)
{
    sf_listing_job *listing_job = SF_CONTAINER(fetch, sf_listing_job, fetch);
    if (failure)
        listing_job->failure = *failure;
    listing_job->result = fetch->data;
    listing_job->bytes = fetch->bytes;
    fetch->data = NULL;
    end(listing_job);
}

int sf_listing_job_start(sf_listing_job *listing_job, sf_message_type type,
                         const sf_open_request *open, sf_pool *pool, sf_waker ended,
                         sf_failure *failure)
{
    *listing_job = (sf_listing_job){.type = type, .ended = ended};
    int rc = sf_open_request_encode(&listing_job->open, &open->feed, &open->stream, failure);
    if (rc < 0)
        return rc;
    const sf_stream_spec *stream = &listing_job->open.stream;
    listing_job->tenant = (sf_tenant){.pool = pool,
                                      .provider = &sf_cloud_provider,
                                      .access = &stream->datasets->access,
                                      .max_requests = open->feed.max_requests};
    sf_tenant_make_anonymous(&listing_job->anonymous, &listing_job->anonymous_access,
                             &listing_job->tenant);
    listing_job->fetch = (sf_fetch){
        .tenant = &listing_job->tenant, .max_bytes = SF_MAX_LIST_BYTES, .done = on_fetched};
    if (type == SF_MESSAGE_FETCH)
        return sf_fetch_start(&listing_job->fetch, strdup(stream->locations[0]), NULL, false)
                   ? 0
                   : sf_fail_memory(failure);
    listing_job->lister =
        sf_lister_start(&listing_job->tenant, &listing_job->anonymous, stream->locations,
                        stream->hints, stream->shards, (sf_waker){on_listed, listing_job});
    return listing_job->lister ? 0 : sf_fail_memory(failure);
}

void sf_listing_job_close(sf_listing_job *listing_job)
{
    sf_link_remove(&listing_job->link);
    sf_lister_close(listing_job->lister);
    sf_fetch_clear(&listing_job->fetch);
    if (listing_job->tenant.pool) {
        sf_tenant_leave(&listing_job->tenant);
        sf_tenant_leave(&listing_job->anonymous);
    }
    free(listing_job->result);
    sf_open_request_free(&listing_job->open);
}
