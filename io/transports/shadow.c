#include "io/transports/shadow.h"

#include "io/transports/sink_queue.h"

#include <stdatomic.h>
#include <sys/eventfd.h>

typedef struct {
    sf_outcome outcome;
    uint64_t skip_bytes, body_bytes;
} verdict;

typedef struct {
    sf_link order, news; /* under the lock */
    sf_shadow_runner *runner;
    sf_transport transport;

    /* The thread owns these from the start until `state` is ENDED. */
    sf_transfer shadow;
    char *redirect;
    void (*judge)(sf_transfer *shadow, void *knowledge);

    /* The lock guards these. */
    enum {
        QUEUED,
        RUNNING,
        ENDED
    } state;
    bool is_aborted, is_orphan; /* the thread frees an orphan */
    uint32_t heads;             /* that have been judged; a file has two */
    sf_reply head;
    verdict verdict; /* on the first head */

    _Atomic uint64_t stored_bytes, active_ms, invitation;
    atomic_bool is_overruled; /* the owner wants none of the bytes that are to come */
    sf_lent_buffer lent;      /* only a file's shadow uses it */
    sf_sink_queue sink_queue;

    /* Only the control thread uses these. */
    sf_transfer *own;
    uint32_t heads_judged;

    _Alignas(max_align_t) uint8_t knowledge[];
} remote;

static verdict verdict_of(const sf_transfer *transfer)
{
    return (verdict){transfer->outcome, transfer->skip_bytes, transfer->body_bytes};
}

static void free_remote(remote *r)
{
    free(r->shadow.location);
    free(r->redirect);
    sf_sink_queue_free(&r->sink_queue);
    free(r);
}

/* The caller holds the lock. */
static void post_order(remote *r)
{
    if (sf_list_empty(&r->runner->orders))
        eventfd_write(r->runner->doorbell_fd, 1);
    if (!sf_link_listed(&r->order))
        sf_list_append(&r->runner->orders, &r->order);
}

/* On an I/O thread */

static void judge_shadow(sf_transfer *shadow)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    r->judge(shadow, r->knowledge);
    pthread_mutex_lock(&r->runner->hub->lock);
    if (r->is_orphan)
        shadow->outcome = SF_OUTCOME_FATAL;
    if (r->heads++ == 0)
        r->verdict = verdict_of(shadow);
    r->head = shadow->reply;
    pthread_mutex_unlock(&r->runner->hub->lock);
}

static void note_stored(sf_transfer *shadow, uint64_t bytes)
{
    (void)bytes;
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    atomic_store_explicit(&r->active_ms, shadow->active_ms, memory_order_relaxed);
    atomic_store_explicit(&r->stored_bytes, shadow->stored_bytes, memory_order_release);
}

static void post_news(remote *r)
{
    pthread_mutex_lock(&r->runner->hub->lock);
    if (!r->is_aborted && !sf_link_listed(&r->news))
        sf_inbox_post(&r->runner->hub->news, &r->news);
    pthread_mutex_unlock(&r->runner->hub->lock);
}

static void note_nearing_end(sf_transfer *shadow)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    r->invitation = shadow->invitation;
    post_news(r);
}

/* The first bytes go at once, since a shard's type is told from them. Any that linger after those
 * are taken when the owner polls. */
static int queue_for_sink(sf_transfer *shadow, const uint8_t *data, size_t bytes)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    if (r->is_overruled)
        return SF_CAUSE_SOURCE;
    sf_sink_level level = sf_sink_queue_put(&r->sink_queue, data, bytes);
    if (level == SF_SINK_NO_MEMORY)
        return sf_fail_memory(&shadow->failure);
    if (level != SF_SINK_QUEUED || shadow->stored_bytes == 0)
        post_news(r);
    return level == SF_SINK_FULL ? SF_PENDING : 0;
}

static void resume_shadow(sf_transfer *shadow)
{
    if (!shadow->is_paused)
        return;
    shadow->is_paused = false;
    shadow->resume(shadow);
}

static void end_shadow(sf_transfer *shadow)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    sf_shadow_hub *hub = r->runner->hub;
    r->runner->shadows--;
    r->redirect = shadow->redirect ? strdup(shadow->redirect) : NULL;
    pthread_mutex_lock(&hub->lock);
    sf_link_remove(&r->order);
    sf_link_remove(&r->news);
    r->state = ENDED;
    if (r->is_orphan)
        free_remote(r);
    else if (r->is_aborted)
        pthread_cond_signal(&hub->has_aborted);
    else
        sf_inbox_post(&hub->news, &r->news);
    pthread_mutex_unlock(&hub->lock);
}

static bool start_shadow(remote *r)
{
    r->runner->shadows++;
    return sf_transport_start(r->transport, &r->shadow, &r->runner->fast, &r->runner->curl);
}

void sf_shadow_follow_orders(sf_shadow_runner *runner)
{
    for (;;) {
        pthread_mutex_lock(&runner->hub->lock);
        sf_link *link = sf_list_pop(&runner->orders);
        remote *r = link ? SF_CONTAINER(link, remote, order) : NULL;
        bool aborts = r && r->is_aborted;
        bool starts = r && r->state == QUEUED;
        if (starts)
            r->state = RUNNING;
        pthread_mutex_unlock(&runner->hub->lock);
        if (!r)
            return;
        if (aborts)
            r->shadow.abort(&r->shadow);
        if (aborts || (starts && !start_shadow(r)))
            end_shadow(&r->shadow);
        else if (!starts)
            resume_shadow(&r->shadow);
    }
}

/* On the control thread */

static void judge_own(remote *r, verdict of_shadow)
{
    sf_transfer *own = r->own;
    own->judge(own);
    bool is_good = own->outcome == SF_OUTCOME_BODY;
    if (r->heads_judged > 0)
        r->is_overruled = !is_good;
    else
        r->is_overruled = own->outcome != of_shadow.outcome ||
                          (is_good && (own->skip_bytes != of_shadow.skip_bytes ||
                                       own->body_bytes != of_shadow.body_bytes));
    if (r->is_overruled && is_good)
        own->outcome = SF_OUTCOME_AGAIN;
}

static void catch_up_with_heads(remote *r)
{
    pthread_mutex_lock(&r->runner->hub->lock);
    uint32_t heads = r->heads;
    verdict of_shadow = r->verdict;
    if (heads > r->heads_judged)
        r->own->reply = r->head;
    pthread_mutex_unlock(&r->runner->hub->lock);
    if (heads > r->heads_judged && !r->is_overruled)
        judge_own(r, of_shadow);
    r->heads_judged = heads;
}

/* Here and in count_stored() the bytes are taken first, so that their head is known afterwards. */
static void feed_sink(remote *r)
{
    sf_transfer *own = r->own;
    bool was_full = sf_sink_queue_take(&r->sink_queue);
    const sf_sink_chunk *chunk = &r->sink_queue.taken;
    catch_up_with_heads(r);
    if (!r->is_overruled && chunk->bytes > 0) {
        own->skip_bytes = 0; /* the shadow has done the skipping */
        own->body_bytes = chunk->bytes;
        r->is_overruled = sf_transfer_take(own, chunk->data, chunk->bytes) == 0;
    }
    pthread_mutex_lock(&r->runner->hub->lock);
    if (was_full && r->state == RUNNING)
        post_order(r);
    pthread_mutex_unlock(&r->runner->hub->lock);
}

static void count_stored(remote *r)
{
    uint64_t stored_bytes = atomic_load_explicit(&r->stored_bytes, memory_order_acquire);
    catch_up_with_heads(r);
    if (!r->is_overruled && stored_bytes > r->own->stored_bytes)
        sf_transfer_stored(r->own, stored_bytes - r->own->stored_bytes);
}

static void poll_remote(sf_transfer *own)
{
    remote *r = own->state;
    /* Bytes count as activity when they arrive, not when they are passed on here. The owner's own
     * time is later than the shadow's only after a resume. */
    uint64_t active_ms = own->active_ms;
    if (!own->sink)
        count_stored(r);
    else if (!own->is_paused)
        feed_sink(r);
    own->active_ms = sf_max(active_ms, atomic_load_explicit(&r->active_ms, memory_order_relaxed));
}

static void note_connection(const remote *r)
{
    r->own->peer = r->shadow.peer;
    r->own->was_sent = r->shadow.was_sent;
}

static void conclude(remote *r)
{
    sf_transfer *own = r->own;
    const sf_transfer *shadow = &r->shadow;
    own->is_paused = false; /* the last bytes cannot wait */
    poll_remote(own);
    note_connection(r);
    own->reply = shadow->reply;
    own->redirect = r->redirect;
    own->name_status = shadow->name_status;
    own->is_unreachable = shadow->is_unreachable;
    own->is_too_long = shadow->is_too_long;
    if (!r->is_overruled) {
        own->outcome = shadow->outcome;
        own->failure = shadow->failure;
        own->skip_bytes = shadow->skip_bytes;
        own->has_short_body = shadow->has_short_body;
    }
    r->runner->transfers--;
    own->ended(own);
    free_remote(r);
}

void sf_shadow_tell(sf_link *news)
{
    remote *r = SF_CONTAINER(news, remote, news);
    pthread_mutex_lock(&r->runner->hub->lock);
    bool has_ended = r->state == ENDED;
    sf_link_remove(&r->news); /* it may have been posted again just now */
    pthread_mutex_unlock(&r->runner->hub->lock);
    if (has_ended) {
        conclude(r);
    } else if (r->own->sink) {
        poll_remote(r->own);
    } else {
        r->own->invitation = r->invitation;
        r->own->nears_end(r->own);
    }
}

/* Opening or reading a file may take any time, so its transfer is left to end by itself. */
static void abort_remote(sf_transfer *own)
{
    remote *r = own->state;
    sf_shadow_runner *runner = r->runner;
    runner->transfers--;
    sf_lent_buffer_take_back(&r->lent);
    pthread_mutex_lock(&runner->hub->lock);
    sf_link_remove(&r->order);
    sf_link_remove(&r->news);
    r->is_aborted = true;
    bool is_orphan = r->is_orphan = r->state == RUNNING && r->transport == SF_TRANSPORT_FILE;
    if (!is_orphan && r->state == RUNNING)
        post_order(r);
    while (!is_orphan && r->state == RUNNING)
        pthread_cond_wait(&runner->hub->has_aborted, &runner->hub->lock);
    pthread_mutex_unlock(&runner->hub->lock);
    if (!is_orphan) {
        note_connection(r);
        free_remote(r);
    }
}

bool sf_shadow_start(sf_shadow_runner *runner, sf_transfer *transfer, sf_transport transport,
                     sf_stand_in_judge judge)
{
    remote *r = malloc(sizeof *r + judge.bytes);
    char *location = r ? strdup(transfer->location) : NULL;
    if (!location) {
        free(r);
        return false;
    }
    *r = (remote){.runner = runner,
                  .transport = transport,
                  .shadow = *transfer,
                  .judge = judge.judge,
                  .active_ms = transfer->active_ms,
                  .lent = sf_lent_buffer_of(transfer->buffer),
                  .sink_queue = SF_SINK_QUEUE_EMPTY,
                  .own = transfer};
    memcpy(r->knowledge, judge.knowledge, judge.bytes);
    r->shadow.location = location; /* an orphan outlives its owner's */
    r->shadow.reactor = runner->reactor;
    r->shadow.judge = judge_shadow;
    r->shadow.sink = transfer->sink ? queue_for_sink : NULL;
    r->shadow.stored = note_stored;
    r->shadow.nears_end = note_nearing_end;
    r->shadow.ended = end_shadow;
    r->shadow.lent = &r->lent;
    transfer->state = r;
    transfer->abort = abort_remote;
    transfer->poll = transfer->resume = poll_remote;
    transfer->is_fast = transport == SF_TRANSPORT_FAST;
    runner->transfers++;
    pthread_mutex_lock(&runner->hub->lock);
    post_order(r);
    pthread_mutex_unlock(&runner->hub->lock);
    return true;
}

sf_shadow_runner *sf_shadow_runner_of(const sf_transfer *transfer)
{
    return transfer->abort == abort_remote ? ((const remote *)transfer->state)->runner : NULL;
}
