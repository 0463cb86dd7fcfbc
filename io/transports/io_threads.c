#include "io/transports/io_threads.h"

#include "io/reactor/inbox.h"
#include "io/transports/file.h"
#include "io/transports/http_curl.h"
#include "io/transports/http_fast.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

enum {
    MAX_AUTOMATIC_THREADS = 32,
    LOAD_PERIOD_US = 20000,
    BUSY_PERCENT = 60, /* of a core, above which the threads get another */
};

typedef struct {
    sf_io_threads *all;
    pthread_t id;
    clockid_t clock;
    int doorbell_fd;
    uint32_t transfers; /* only the control thread uses this */

    /* Only the thread itself uses these while it runs. */
    sf_reactor *reactor;
    sf_curl curl;
    sf_http_fast fast;
    sf_op doorbell_op;
    uint32_t shadows; /* that are running */
    bool has_ended;

    /* The lock guards these. */
    sf_link inbox; /* transfers to start or to abort */
    bool is_closing;
} io_thread;

typedef struct {
    io_thread *each[SF_MAX_IO_THREADS];
    uint32_t count;
    uint64_t measured_us, cpu_us; /* when their CPU time was last read, and its sum then */
} thread_group;

struct sf_io_threads {
    sf_reactor *reactor;
    sf_io_thread_count count;
    thread_group network, files; /* apart, since opening a file may block */

    pthread_mutex_t lock;
    pthread_cond_t has_aborted;
    sf_inbox news; /* transfers that have ended, or are near their end */
};

typedef struct {
    sf_outcome outcome;
    uint64_t skip_bytes, body_bytes;
} verdict;

typedef struct {
    sf_link link; /* in a thread's inbox or in `news`, under the lock */
    io_thread *thread;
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
    sf_lent_buffer lent; /* only a file's shadow uses it */

    /* Only the control thread uses these. */
    sf_transfer *own;
    uint32_t heads_judged;
    bool is_overruled;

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
    free(r);
}

/* The caller holds the lock. */
static void post(remote *r)
{
    if (sf_list_empty(&r->thread->inbox))
        eventfd_write(r->thread->doorbell_fd, 1);
    sf_list_append(&r->thread->inbox, &r->link);
}

/* On an I/O thread */

static void judge_shadow(sf_transfer *shadow)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    r->judge(shadow, r->knowledge);
    pthread_mutex_lock(&r->thread->all->lock);
    if (r->is_orphan)
        shadow->outcome = SF_OUTCOME_FATAL;
    if (r->heads++ == 0)
        r->verdict = verdict_of(shadow);
    r->head = shadow->reply;
    pthread_mutex_unlock(&r->thread->all->lock);
}

static void note_stored(sf_transfer *shadow, uint64_t bytes)
{
    (void)bytes;
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    atomic_store_explicit(&r->active_ms, shadow->active_ms, memory_order_relaxed);
    atomic_store_explicit(&r->stored_bytes, shadow->stored_bytes, memory_order_release);
}

static void note_nearing_end(sf_transfer *shadow)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    r->invitation = shadow->invitation;
    pthread_mutex_lock(&r->thread->all->lock);
    if (!r->is_aborted)
        sf_inbox_post(&r->thread->all->news, &r->link);
    pthread_mutex_unlock(&r->thread->all->lock);
}

static void end_shadow(sf_transfer *shadow)
{
    remote *r = SF_CONTAINER(shadow, remote, shadow);
    sf_io_threads *all = r->thread->all;
    r->thread->shadows--;
    r->redirect = shadow->redirect ? strdup(shadow->redirect) : NULL;
    pthread_mutex_lock(&all->lock);
    sf_link_remove(&r->link);
    r->state = ENDED;
    if (r->is_orphan)
        free_remote(r);
    else if (r->is_aborted)
        pthread_cond_signal(&all->has_aborted);
    else
        sf_inbox_post(&all->news, &r->link);
    pthread_mutex_unlock(&all->lock);
}

static bool start_shadow(io_thread *thread, remote *r)
{
    thread->shadows++;
    if (r->transport == SF_TRANSPORT_FILE)
        return sf_file_start(&r->shadow);
    return r->transport == SF_TRANSPORT_FAST ? sf_http_fast_start(&thread->fast, &r->shadow)
                                             : sf_http_curl_start(&thread->curl, &r->shadow);
}

static void on_inbox(sf_op *op, int result)
{
    (void)result;
    io_thread *thread = SF_CONTAINER(op, io_thread, doorbell_op);
    eventfd_t rings;
    eventfd_read(thread->doorbell_fd, &rings);
    for (;;) {
        pthread_mutex_lock(&thread->all->lock);
        sf_link *link = sf_list_pop(&thread->inbox);
        remote *r = link ? SF_CONTAINER(link, remote, link) : NULL;
        bool starts = r && r->state == QUEUED;
        if (starts)
            r->state = RUNNING;
        thread->has_ended = thread->is_closing;
        pthread_mutex_unlock(&thread->all->lock);
        if (!r)
            break;
        if (!starts)
            r->shadow.abort(&r->shadow);
        if (!starts || !start_shadow(thread, r))
            end_shadow(&r->shadow);
    }
    if (!thread->has_ended)
        sf_reactor_poll(thread->reactor, op, thread->doorbell_fd, POLLIN);
}

static void *run(void *argument)
{
    io_thread *thread = argument;
    pthread_setname_np(pthread_self(), "shardfeed-io");
    sf_reactor_poll(thread->reactor, &thread->doorbell_op, thread->doorbell_fd, POLLIN);
    while (!thread->has_ended || thread->shadows > 0)
        sf_reactor_run_once(thread->reactor);
    sf_http_fast_clear(&thread->fast);
    sf_curl_close(&thread->curl);
    return NULL;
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

static void poll_remote(sf_transfer *own)
{
    remote *r = own->state;
    /* The count is read first, so the head of those bytes is known below. */
    uint64_t stored_bytes = atomic_load_explicit(&r->stored_bytes, memory_order_acquire);
    pthread_mutex_lock(&r->thread->all->lock);
    uint32_t heads = r->heads;
    verdict of_shadow = r->verdict;
    if (heads > r->heads_judged)
        own->reply = r->head;
    pthread_mutex_unlock(&r->thread->all->lock);
    if (heads > r->heads_judged && !r->is_overruled)
        judge_own(r, of_shadow);
    r->heads_judged = heads;
    if (!r->is_overruled && stored_bytes > own->stored_bytes)
        sf_transfer_stored(own, stored_bytes - own->stored_bytes);
    own->active_ms = atomic_load_explicit(&r->active_ms, memory_order_relaxed);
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
    r->thread->transfers--;
    own->ended(own);
    free_remote(r);
}

static void on_news(sf_link *link)
{
    remote *r = SF_CONTAINER(link, remote, link);
    pthread_mutex_lock(&r->thread->all->lock);
    bool has_ended = r->state == ENDED;
    sf_link_remove(&r->link); /* it may have ended, and been posted again, just now */
    pthread_mutex_unlock(&r->thread->all->lock);
    if (has_ended) {
        conclude(r);
        return;
    }
    r->own->invitation = r->invitation;
    r->own->nears_end(r->own);
}

/* Opening or reading a file may take any time, so its transfer is left to end by itself. */
static void abort_remote(sf_transfer *own)
{
    remote *r = own->state;
    io_thread *thread = r->thread;
    thread->transfers--;
    sf_lent_buffer_take_back(&r->lent);
    pthread_mutex_lock(&thread->all->lock);
    sf_link_remove(&r->link);
    r->is_aborted = true;
    bool is_orphan = r->is_orphan = r->state == RUNNING && r->transport == SF_TRANSPORT_FILE;
    if (!is_orphan && r->state == RUNNING)
        post(r);
    while (!is_orphan && r->state == RUNNING)
        pthread_cond_wait(&thread->all->has_aborted, &thread->all->lock);
    pthread_mutex_unlock(&thread->all->lock);
    if (!is_orphan) {
        note_connection(r);
        free_remote(r);
    }
}

static void free_thread(io_thread *thread)
{
    sf_reactor_close(thread->reactor);
    sf_fd_close(&thread->doorbell_fd);
    free(thread);
}

static io_thread *start_thread(sf_io_threads *all)
{
    io_thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    sf_failure ignored;
    thread->all = all;
    thread->doorbell_op.done = on_inbox;
    thread->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sf_list_init(&thread->inbox);
    if (thread->doorbell_fd >= 0 &&
        sf_reactor_open(sf_reactor_kind_of(all->reactor), &thread->reactor, &ignored) == 0 &&
        sf_curl_open(&thread->curl, thread->reactor, sf_http_curl_finished, &ignored) == 0) {
        sf_reactor_copy_inline(thread->reactor);
        sf_http_fast_init(&thread->fast, thread->reactor);
        if (pthread_create(&thread->id, NULL, run, thread) == 0) {
            pthread_getcpuclockid(thread->id, &thread->clock);
            return thread;
        }
        sf_curl_close(&thread->curl);
    }
    free_thread(thread);
    return NULL;
}

static bool is_busy(thread_group *group)
{
    uint64_t now_us = sf_now_us();
    if (now_us < group->measured_us + LOAD_PERIOD_US)
        return false;
    uint64_t cpu_us = 0;
    for (uint32_t i = 0; i < group->count; i++) {
        struct timespec used = {0};
        clock_gettime(group->each[i]->clock, &used);
        cpu_us += (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
    }
    bool is_over = 100 * (cpu_us - group->cpu_us) >
                   (uint64_t)BUSY_PERCENT * group->count * (now_us - group->measured_us);
    group->measured_us = now_us;
    group->cpu_us = cpu_us;
    return is_over;
}

/* A file's thread may be waiting for its disk, which its CPU time does not show. */
static io_thread *choose_thread(sf_io_threads *all, thread_group *group)
{
    io_thread *best = group->count > 0 ? group->each[0] : NULL;
    for (uint32_t i = 1; i < group->count; i++)
        best = group->each[i]->transfers < best->transfers ? group->each[i] : best;
    bool needs_another =
        group->count < all->count.most &&
        (group->count == 0 ||
         (best->transfers > 0 && (all->count.is_fixed || group == &all->files || is_busy(group))));
    io_thread *added = needs_another ? start_thread(all) : NULL;
    if (added)
        group->each[group->count++] = added;
    return added ? added : best;
}

bool sf_io_threads_start(sf_io_threads *all, sf_transfer *transfer, sf_transport transport,
                         const sf_transfer *leader, sf_stand_in_judge judge)
{
    if (leader && leader->abort != abort_remote)
        return false;
    io_thread *thread =
        leader ? ((const remote *)leader->state)->thread
               : choose_thread(all, transport == SF_TRANSPORT_FILE ? &all->files : &all->network);
    remote *r = thread ? malloc(sizeof *r + judge.bytes) : NULL;
    char *location = r ? strdup(transfer->location) : NULL;
    if (!location) {
        free(r);
        return false;
    }
    *r = (remote){.thread = thread,
                  .transport = transport,
                  .shadow = *transfer,
                  .judge = judge.judge,
                  .active_ms = transfer->active_ms,
                  .lent = sf_lent_buffer_of(transfer->buffer),
                  .own = transfer};
    memcpy(r->knowledge, judge.knowledge, judge.bytes);
    r->shadow.location = location; /* an orphan outlives its owner's */
    r->shadow.reactor = thread->reactor;
    r->shadow.judge = judge_shadow;
    r->shadow.stored = note_stored;
    r->shadow.nears_end = note_nearing_end;
    r->shadow.ended = end_shadow;
    r->shadow.lent = &r->lent;
    transfer->state = r;
    transfer->abort = abort_remote;
    transfer->poll = poll_remote;
    transfer->is_fast = transport == SF_TRANSPORT_FAST;
    thread->transfers++;
    pthread_mutex_lock(&all->lock);
    post(r);
    pthread_mutex_unlock(&all->lock);
    return true;
}

int sf_io_thread_count_from_environment(unsigned cpus, sf_io_thread_count *count,
                                        sf_failure *failure)
{
    const char *given = SF_FIRST_SET("SHARDFEED_IO_THREADS");
    char *end;
    unsigned long number = strtoul(given, &end, 10);
    if (*end || number > SF_MAX_IO_THREADS)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "SHARDFEED_IO_THREADS must be a number from 0 to %d, not '%.40s'",
                       SF_MAX_IO_THREADS, given);
    *count = (sf_io_thread_count){(uint32_t)(*given ? number : sf_min(cpus, MAX_AUTOMATIC_THREADS)),
                                  *given != 0};
    return 0;
}

sf_io_threads *sf_io_threads_open(sf_reactor *reactor, sf_io_thread_count count)
{
    sf_io_threads *all = calloc(1, sizeof *all);
    if (!all || !sf_inbox_open(&all->news, reactor, &all->lock, on_news)) {
        free(all);
        return NULL;
    }
    all->reactor = reactor;
    all->count = count;
    pthread_mutex_init(&all->lock, NULL);
    pthread_cond_init(&all->has_aborted, NULL);
    return all;
}

/* One after the other, because older releases of libcurl cannot be cleaned up by two at once. */
static void close_group(sf_io_threads *all, const thread_group *group)
{
    for (uint32_t i = 0; i < group->count; i++) {
        pthread_mutex_lock(&all->lock);
        group->each[i]->is_closing = true;
        pthread_mutex_unlock(&all->lock);
        eventfd_write(group->each[i]->doorbell_fd, 1);
        pthread_join(group->each[i]->id, NULL);
        free_thread(group->each[i]);
    }
}

void sf_io_threads_close(sf_io_threads *all)
{
    if (!all)
        return;
    close_group(all, &all->network);
    close_group(all, &all->files);
    sf_inbox_close(&all->news);
    pthread_cond_destroy(&all->has_aborted);
    pthread_mutex_destroy(&all->lock);
    free(all);
}
