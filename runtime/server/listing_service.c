#include "runtime/server/listing_service.h"

#include "io/base/fs.h"
#include "io/base/log.h"
#include "runtime/ipc/message.h"
#include "runtime/server/report/warnings.h"
#include "runtime/server/stream/sharing.h"

#include <errno.h>

enum {
    TICK_MS = 1000,
    LINGER_MS = 3000, /* an answer is kept this long for other ranks, and then may be stale */
};

typedef struct {
    sf_listing_job listing_job;
    sf_link waiters;
    sf_sharers sharers;
    sf_timer timer;
    uint64_t began_ms, warned_at_ms, ended_ms;
    uint64_t ranks; /* a bit for each rank that has asked, modulo 64 */
} shared_job;

static void close_shared_job(shared_job *shared)
{
    sf_timer_stop(&shared->timer);
    sf_sharers_free(&shared->sharers);
    sf_listing_job_close(&shared->listing_job);
    free(shared);
}

void sf_listing_service_close(sf_link *listing_jobs)
{
    for (sf_link *link; (link = sf_list_pop(listing_jobs));)
        close_shared_job(SF_CONTAINER(link, shared_job, listing_job.link));
}

void sf_listing_service_send(int client_fd, const char *result, size_t bytes,
                             const sf_failure *failure)
{
    sf_answer answer = {.type = SF_MESSAGE_REFUSAL, .pid = getpid(), .failure = *failure};
    int fd = failure->cause ? -1 : sf_memfd_create("shardfeed-answer", bytes, &answer.failure);
    if (fd >= 0 && sf_fs_write_at(fd, result, bytes, 0))
        answer.type = SF_MESSAGE_RESULT;
    else if (fd >= 0)
        sf_failure_set_errno(&answer.failure, errno, "hand over an answer");
    if (answer.type == SF_MESSAGE_REFUSAL)
        sf_log("a listing fails: %s", answer.failure.text);
    sf_answer_send(client_fd, &answer, &fd, answer.type == SF_MESSAGE_RESULT);
    sf_fd_close(&fd);
}

/* Send the waiters the answer, or a sign of life each second until there is one. */
static void update_waiters(sf_timer *timer)
{
    shared_job *shared = SF_CONTAINER(timer, shared_job, timer);
    const sf_listing_job *listing_job = &shared->listing_job;
    uint64_t now_ms = sf_now_ms();
    sf_answer busy = {.type = SF_MESSAGE_BUSY, .pid = getpid()};
    if (sf_warnings_wait_is_long(now_ms - shared->began_ms, &shared->warned_at_ms) &&
        (sf_tenant_describe_wait(&listing_job->tenant, &busy.failure) ||
         sf_tenant_describe_wait(&listing_job->anonymous, &busy.failure)))
        sf_failure_prefix(&busy.failure, "waiting for the list of shards");
    SF_LIST_EACH(sf_waiter, waiter, &shared->waiters) {
        if (!listing_job->has_ended) {
            sf_answer_send(waiter->fd, &busy, NULL, 0);
            continue;
        }
        sf_link_remove(&waiter->link);
        sf_listing_service_send(waiter->fd, listing_job->result, listing_job->bytes,
                                &listing_job->failure);
        waiter->served(waiter);
    }
    shared->ended_ms = listing_job->has_ended && !shared->ended_ms ? now_ms : shared->ended_ms;
    if (listing_job->has_ended
            ? listing_job->failure.cause || now_ms >= shared->ended_ms + LINGER_MS
            : sf_list_empty(&shared->waiters))
        close_shared_job(shared);
    else
        sf_timer_start(sf_pool_reactor(listing_job->tenant.pool), timer, now_ms + TICK_MS);
}

static void schedule_update(void *owner)
{
    shared_job *shared = owner;
    sf_timer_start(sf_pool_reactor(shared->listing_job.tenant.pool), &shared->timer, 0);
}

int sf_listing_service_ask(sf_link *listing_jobs, sf_pool *pool, sf_waiter *waiter,
                           sf_message_type type, const sf_open_request *open, sf_failure *failure)
{
    shared_job *shared = NULL;
    const sf_stream_key key = sf_stream_key_of(open);
    uint64_t rank_bit = UINT64_C(1) << open->feed.split.rank % 64;
    SF_LIST_EACH(sf_listing_job, listing_job, listing_jobs) {
        shared_job *other = SF_CONTAINER(listing_job, shared_job, listing_job);
        /* A rank that asks again may have written new shards meanwhile, so it gets a new job. */
        if (listing_job->type == type && sf_sharers_accept(&other->sharers, &key))
            shared = listing_job->has_ended && other->ranks & rank_bit ? NULL : other;
    }
    if (!shared) {
        if (!(shared = calloc(1, sizeof *shared)))
            return sf_fail_memory(failure);
        shared->timer.fire = update_waiters;
        shared->began_ms = sf_now_ms();
        sf_list_init(&shared->waiters);
        int rc = sf_listing_job_start(&shared->listing_job, type, open, pool,
                                      (sf_waker){schedule_update, shared}, failure);
        if (rc == 0 && !sf_sharers_init(&shared->sharers, &shared->listing_job.open))
            rc = sf_fail_memory(failure);
        if (rc < 0) {
            close_shared_job(shared);
            return rc;
        }
        sf_list_append(listing_jobs, &shared->listing_job.link);
    }
    if (!sf_sharers_add(&shared->sharers, &key))
        return sf_fail_memory(failure);
    shared->ranks |= rank_bit;
    sf_list_append(&shared->waiters, &waiter->link);
    schedule_update(shared);
    return 0;
}
