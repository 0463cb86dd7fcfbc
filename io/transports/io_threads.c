#include "io/transports/io_threads.h"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>

enum {
    MAX_AUTOMATIC_THREADS = 32,
    LOAD_PERIOD_US = 20000,
    BUSY_PERCENT = 60, /* of a core, above which the threads get another */
};

typedef struct {
    sf_shadow_runner runner;
    pthread_t id;
    clockid_t clock;
    bool is_closing; /* under the hub's lock */

    /* Only the thread itself uses these. */
    sf_op doorbell_op;
    bool has_ended;
} io_thread;

typedef struct {
    io_thread *each[SF_MAX_IO_THREADS];
    uint32_t count;
    uint64_t measured_us, cpu_us; /* when their CPU time was last read, and its sum then */
} thread_group;

struct sf_io_threads {
    sf_reactor *reactor;
    sf_io_thread_count count;
    /* These are apart, since opening a file or starting a command may block a thread. */
    thread_group network, files, pipes;
    sf_shadow_hub hub;
};

static void on_doorbell(sf_op *op, int result)
{
    (void)result;
    io_thread *thread = SF_CONTAINER(op, io_thread, doorbell_op);
    sf_shadow_runner *runner = &thread->runner;
    eventfd_t rings;
    eventfd_read(runner->doorbell_fd, &rings);
    sf_shadow_follow_orders(runner);
    pthread_mutex_lock(&runner->hub->lock);
    thread->has_ended = thread->is_closing;
    pthread_mutex_unlock(&runner->hub->lock);
    if (!thread->has_ended)
        sf_reactor_poll(runner->reactor, op, runner->doorbell_fd, POLLIN);
}

static void *run(void *argument)
{
    io_thread *thread = argument;
    sf_shadow_runner *runner = &thread->runner;
    pthread_setname_np(pthread_self(), "shardfeed-io");
    sf_reactor_poll(runner->reactor, &thread->doorbell_op, runner->doorbell_fd, POLLIN);
    while (!thread->has_ended || runner->shadows > 0)
        sf_reactor_run_once(runner->reactor);
    sf_http_fast_clear(&runner->fast);
    sf_curl_close(&runner->curl);
    return NULL;
}

static void free_thread(io_thread *thread)
{
    sf_reactor_close(thread->runner.reactor);
    sf_fd_close(&thread->runner.doorbell_fd);
    free(thread);
}

static io_thread *start_thread(sf_io_threads *all)
{
    io_thread *thread = calloc(1, sizeof *thread);
    if (!thread)
        return NULL;
    sf_failure ignored;
    sf_shadow_runner *runner = &thread->runner;
    thread->doorbell_op.done = on_doorbell;
    runner->hub = &all->hub;
    runner->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sf_list_init(&runner->orders);
    if (runner->doorbell_fd >= 0 &&
        sf_reactor_open(sf_reactor_kind_of(all->reactor), &runner->reactor, &ignored) == 0 &&
        sf_curl_open(&runner->curl, runner->reactor, sf_http_curl_finished, &ignored) == 0) {
        sf_reactor_copy_inline(runner->reactor);
        sf_http_fast_init(&runner->fast, runner->reactor);
        if (pthread_create(&thread->id, NULL, run, thread) == 0) {
            pthread_getcpuclockid(thread->id, &thread->clock);
            return thread;
        }
        sf_curl_close(&runner->curl);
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
    for (uint32_t i = 0; i < group->count; i++)
        cpu_us += sf_clock_us(group->each[i]->clock);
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
        best = group->each[i]->runner.transfers < best->runner.transfers ? group->each[i] : best;
    bool needs_another =
        group->count < all->count.most &&
        (group->count == 0 || (best->runner.transfers > 0 &&
                               (all->count.is_fixed || group == &all->files || is_busy(group))));
    io_thread *added = needs_another ? start_thread(all) : NULL;
    if (added)
        group->each[group->count++] = added;
    return added ? added : best;
}

static thread_group *group_for(sf_io_threads *all, sf_transport transport)
{
    if (transport == SF_TRANSPORT_FILE)
        return &all->files;
    return transport == SF_TRANSPORT_PIPE ? &all->pipes : &all->network;
}

bool sf_io_threads_start(sf_io_threads *all, sf_transfer *transfer, sf_transport transport,
                         const sf_transfer *leader, sf_stand_in_judge judge)
{
    io_thread *thread = leader ? NULL : choose_thread(all, group_for(all, transport));
    sf_shadow_runner *runner = leader   ? sf_shadow_runner_of(leader)
                               : thread ? &thread->runner
                                        : NULL;
    return runner && sf_shadow_start(runner, transfer, transport, judge);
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
    if (!all || !sf_inbox_open(&all->hub.news, reactor, &all->hub.lock, sf_shadow_tell)) {
        free(all);
        return NULL;
    }
    all->reactor = reactor;
    all->count = count;
    pthread_mutex_init(&all->hub.lock, NULL);
    pthread_cond_init(&all->hub.has_aborted, NULL);
    return all;
}

/* One after the other, because older releases of libcurl cannot be cleaned up by two at once. */
static void close_group(sf_io_threads *all, const thread_group *group)
{
    for (uint32_t i = 0; i < group->count; i++) {
        pthread_mutex_lock(&all->hub.lock);
        group->each[i]->is_closing = true;
        pthread_mutex_unlock(&all->hub.lock);
        eventfd_write(group->each[i]->runner.doorbell_fd, 1);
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
    close_group(all, &all->pipes);
    sf_inbox_close(&all->hub.news);
    pthread_cond_destroy(&all->hub.has_aborted);
    pthread_mutex_destroy(&all->hub.lock);
    free(all);
}
