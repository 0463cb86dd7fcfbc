#include "runtime/server/listing_service.h"

#include "io/base/fs.h"
#include "runtime/ipc/message.h"
#include "runtime/server/report/warnings.h"
#include "runtime/server/stream/sharing.h"

#include <errno.h>

enum {
    TICK_MS = 1000,
    LINGER_MS = 3000, /* for the other ranks; any longer, and a listing might be stale */
};

typedef struct {
    sf_listing_job listing_job;
    sf_link askers;
    sf_sharers sharers;
    sf_timer timer;
    uint64_t began_ms, told_wait_ms, ended_ms;
    uint64_t ranks; /* a bit for each that has asked, modulo 64 */
} matter;

static void close_matter(matter *own)
{
    sf_timer_stop(&own->timer);
    sf_sharers_free(&own->sharers);
    sf_listing_job_close(&own->listing_job);
    free(own);
}

void sf_listing_service_close(sf_link *listing_jobs)
{
    for (sf_link *link; (link = sf_list_pop(listing_jobs));)
        close_matter(SF_CONTAINER(link, matter, listing_job.link));
}

void sf_listing_service_send(int client_fd, const char *result, size_t bytes,
                             const sf_failure *failure)
{
    sf_answer answer = {.type = SF_MESSAGE_REFUSAL, .pid = getpid(), .failure = *failure};
    int fd = failure->cause ? -1 : sf_memfd_create("shardfeed-finding", bytes, &answer.failure);
    if (fd >= 0 && sf_fs_write_at(fd, result, bytes, 0))
        answer.type = SF_MESSAGE_RESULT;
    else if (fd >= 0)
        sf_failure_set_errno(&answer.failure, errno, "hand over an answer");
    sf_answer_send(client_fd, &answer, &fd, answer.type == SF_MESSAGE_RESULT);
    sf_fd_close(&fd);
}

static void attend(sf_timer *timer)
{
    matter *own = SF_CONTAINER(timer, matter, timer);
    const sf_listing_job *listing_job = &own->listing_job;
    uint64_t now_ms = sf_now_ms();
    sf_answer busy = {.type = SF_MESSAGE_BUSY, .pid = getpid()};
    if (sf_warnings_wait_is_long(now_ms - own->began_ms, &own->told_wait_ms) &&
        (sf_tenant_describe_wait(&listing_job->tenant, &busy.failure) ||
         sf_tenant_describe_wait(&listing_job->anonymous, &busy.failure)))
        sf_failure_prefix(&busy.failure, "waiting for the list of shards");
    SF_LIST_EACH(sf_waiter, waiter, &own->askers) {
        if (!listing_job->has_ended) {
            sf_answer_send(waiter->fd, &busy, NULL, 0);
            continue;
        }
        sf_link_remove(&waiter->link);
        sf_listing_service_send(waiter->fd, listing_job->result, listing_job->bytes,
                                &listing_job->failure);
        waiter->served(waiter);
    }
    own->ended_ms = listing_job->has_ended && !own->ended_ms ? now_ms : own->ended_ms;
    if (listing_job->has_ended ? listing_job->failure.cause || now_ms >= own->ended_ms + LINGER_MS
                               : sf_list_empty(&own->askers))
        close_matter(own);
    else
        sf_timer_start(sf_pool_reactor(listing_job->tenant.pool), timer, now_ms + TICK_MS);
}

static void attend_soon(void *owner)
{
    matter *own = owner;
    sf_timer_start(sf_pool_reactor(own->listing_job.tenant.pool), &own->timer, 0);
}

int sf_listing_service_ask(sf_link *listing_jobs, sf_pool *pool, sf_waiter *waiter,
                           sf_message_type type, const sf_open_request *open, sf_failure *failure)
{
    matter *own = NULL;
    const sf_stream_key key = sf_stream_key_of(open);
    uint64_t rank_bit = UINT64_C(1) << open->feed.split.rank % 64;
    SF_LIST_EACH(sf_listing_job, listing_job, listing_jobs) {
        matter *each = SF_CONTAINER(listing_job, matter, listing_job);
        /* A rank that asks again may have changed the store meanwhile. */
        if (listing_job->type == type && sf_sharers_accept(&each->sharers, &key))
            own = listing_job->has_ended && each->ranks & rank_bit ? NULL : each;
    }
    if (!own) {
        if (!(own = calloc(1, sizeof *own)))
            return sf_fail_memory(failure);
        own->timer.fire = attend;
        own->began_ms = sf_now_ms();
        sf_list_init(&own->askers);
        int rc = sf_listing_job_start(&own->listing_job, type, open, pool,
                                      (sf_waker){attend_soon, own}, failure);
        if (rc == 0 && !sf_sharers_init(&own->sharers, &own->listing_job.open))
            rc = sf_fail_memory(failure);
        if (rc < 0) {
            close_matter(own);
            return rc;
        }
        sf_list_append(listing_jobs, &own->listing_job.link);
    }
    if (!sf_sharers_add(&own->sharers, &key))
        return sf_fail_memory(failure);
    own->ranks |= rank_bit;
    sf_list_append(&own->askers, &waiter->link);
    attend_soon(own);
    return 0;
}
