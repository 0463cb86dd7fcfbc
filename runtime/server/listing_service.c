#include "runtime/server/listing_service.h"

#include "io/base/fs.h"
#include "runtime/ipc/message.h"
#include "runtime/server/report/warnings.h"
#include "runtime/server/sharing.h"

#include <errno.h>

enum {
    TICK_MS = 1000,
    LINGER_MS = 3000, /* for the other ranks; any longer, and a listing might be stale */
};

typedef struct {
    sf_inquiry inquiry;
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
    sf_inquiry_close(&own->inquiry);
    free(own);
}

void sf_desk_close(sf_link *inquiries)
{
    for (sf_link *link; (link = sf_list_pop(inquiries));)
        close_matter(SF_CONTAINER(link, matter, inquiry.link));
}

void sf_desk_send(int client_fd, const char *finding, size_t bytes, const sf_failure *failure)
{
    sf_answer answer = {.type = SF_MESSAGE_REFUSAL, .pid = getpid(), .failure = *failure};
    int fd = failure->cause ? -1 : sf_memfd_create("shardfeed-finding", bytes, &answer.failure);
    if (fd >= 0 && sf_disk_write_at(fd, finding, bytes, 0))
        answer.type = SF_MESSAGE_FINDING;
    else if (fd >= 0)
        sf_failure_set_errno(&answer.failure, errno, "hand over an answer");
    sf_answer_send(client_fd, &answer, &fd, answer.type == SF_MESSAGE_FINDING);
    sf_fd_close(&fd);
}

static void attend(sf_timer *timer)
{
    matter *own = SF_CONTAINER(timer, matter, timer);
    const sf_inquiry *inquiry = &own->inquiry;
    uint64_t now_ms = sf_now_ms();
    sf_answer busy = {.type = SF_MESSAGE_BUSY, .pid = getpid()};
    if (sf_notices_wait_is_long(now_ms - own->began_ms, &own->told_wait_ms) &&
        (sf_tenant_describe_wait(&inquiry->tenant, &busy.failure) ||
         sf_tenant_describe_wait(&inquiry->stranger, &busy.failure)))
        sf_failure_prefix(&busy.failure, "waiting for the list of shards");
    SF_LIST_EACH(sf_asker, asker, &own->askers) {
        if (!inquiry->has_ended) {
            sf_answer_send(asker->fd, &busy, NULL, 0);
            continue;
        }
        sf_link_remove(&asker->link);
        sf_desk_send(asker->fd, inquiry->finding, inquiry->bytes, &inquiry->failure);
        asker->served(asker);
    }
    own->ended_ms = inquiry->has_ended && !own->ended_ms ? now_ms : own->ended_ms;
    if (inquiry->has_ended ? inquiry->failure.cause || now_ms >= own->ended_ms + LINGER_MS
                           : sf_list_empty(&own->askers))
        close_matter(own);
    else
        sf_timer_start(sf_pool_reactor(inquiry->tenant.pool), timer, now_ms + TICK_MS);
}

static void attend_soon(void *owner)
{
    matter *own = owner;
    sf_timer_start(sf_pool_reactor(own->inquiry.tenant.pool), &own->timer, 0);
}

int sf_desk_ask(sf_link *inquiries, sf_pool *pool, sf_asker *asker, sf_message_type type,
                const sf_open *open, sf_failure *failure)
{
    matter *own = NULL;
    const sf_stream_key key = sf_stream_key_of(open);
    uint64_t rank_bit = UINT64_C(1) << open->feed.split.rank % 64;
    SF_LIST_EACH(sf_inquiry, inquiry, inquiries) {
        matter *each = SF_CONTAINER(inquiry, matter, inquiry);
        /* A rank that asks again may have changed the store meanwhile. */
        if (inquiry->type == type && sf_sharers_accept(&each->sharers, &key))
            own = inquiry->has_ended && each->ranks & rank_bit ? NULL : each;
    }
    if (!own) {
        if (!(own = calloc(1, sizeof *own)))
            return sf_fail_memory(failure);
        own->timer.fire = attend;
        own->began_ms = sf_now_ms();
        sf_list_init(&own->askers);
        int rc = sf_inquiry_start(&own->inquiry, type, open, pool, (sf_waker){attend_soon, own},
                                  failure);
        if (rc == 0 && !sf_sharers_init(&own->sharers, &own->inquiry.open))
            rc = sf_fail_memory(failure);
        if (rc < 0) {
            close_matter(own);
            return rc;
        }
        sf_list_append(inquiries, &own->inquiry.link);
    }
    if (!sf_sharers_add(&own->sharers, &key))
        return sf_fail_memory(failure);
    own->ranks |= rank_bit;
    sf_list_append(&own->askers, &asker->link);
    attend_soon(own);
    return 0;
}
