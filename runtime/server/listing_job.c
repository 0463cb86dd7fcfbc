#include "runtime/server/listing_job.h"

#include "io/cloud/provider.h"
#include "io/locations/list_file.h"
#include "io/locations/pattern.h"

static void end(sf_listing_job *job)
{
    job->has_ended = true;
    sf_wake(job->ended);
}

static void on_listed(void *owner)
{
    sf_listing_job *job = owner;
    sf_matches matches = {0};
    if (sf_lister_result(job->lister, &matches, &job->failure) == 0 &&
        !(job->result = sf_matches_pack(&matches, &job->bytes)))
        sf_failure_set(&job->failure, SF_CAUSE_SYSTEM, "out of memory");
    sf_matches_free(&matches);
    end(job);
}

static void on_fetched(sf_fetch *fetch, const sf_failure *failure)
{
    sf_listing_job *job = SF_CONTAINER(fetch, sf_listing_job, fetch);
    if (failure)
        job->failure = *failure;
    job->result = fetch->data;
    job->bytes = fetch->bytes;
    fetch->data = NULL;
    end(job);
}

int sf_listing_job_start(sf_listing_job *job, sf_message_type type, const sf_open_request *open,
                         sf_pool *pool, sf_waker ended, sf_failure *failure)
{
    *job = (sf_listing_job){.type = type, .ended = ended};
    int rc = sf_open_request_encode(&job->open, &open->feed, &open->stream, failure);
    if (rc < 0)
        return rc;
    const sf_stream_spec *stream = &job->open.stream;
    job->tenant = (sf_tenant){.pool = pool,
                              .provider = &sf_cloud_provider,
                              .access = &stream->datasets->access,
                              .max_requests = open->feed.max_requests};
    sf_tenant_make_anonymous(&job->anonymous, &job->anonymous_access, &job->tenant);
    job->fetch = (sf_fetch){.tenant = stream->hints[0].is_foreign ? &job->anonymous : &job->tenant,
                            .max_bytes = SF_MAX_LIST_BYTES,
                            .done = on_fetched};
    if (type == SF_MESSAGE_PEEK) {
        job->fetch.max_bytes = SF_LIST_HEAD_BYTES;
        job->fetch.takes_start = true;
    }
    if (type != SF_MESSAGE_LIST)
        return sf_fetch_start(&job->fetch, strdup(stream->locations[0]), NULL, false)
                   ? 0
                   : sf_fail_memory(failure);
    job->lister = sf_lister_start(&job->tenant, &job->anonymous, stream->locations, stream->hints,
                                  stream->shards, (sf_waker){on_listed, job});
    return job->lister ? 0 : sf_fail_memory(failure);
}

void sf_listing_job_close(sf_listing_job *job)
{
    sf_link_remove(&job->link);
    sf_lister_close(job->lister);
    sf_fetch_clear(&job->fetch);
    if (job->tenant.pool) {
        sf_tenant_leave(&job->tenant);
        sf_tenant_leave(&job->anonymous);
    }
    free(job->result);
    sf_open_request_free(&job->open);
}
