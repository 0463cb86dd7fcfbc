#include "tests/simulation/world.h"

#include "io/reactor/thread_pool.h"
#include "runtime/server/memory/prefault.h"

enum {
    START_MS = 1000,
    /* A first round may take 1,000 windows. If half of the requests fail, that is over an hour. */
    MAX_MS_WITHOUT_A_BATCH = 4 * 3600 * 1000,
    MAX_ITERATIONS_A_MS = 100000,
    MAX_JOBS = 8192,
};

world_state world;
static unsigned iterations_in_this_ms;

static struct timed_job {
    sf_timer timer;
    sf_job *job;
    const sf_thread_pool *thread_pool;
} jobs[MAX_JOBS];

static void ignore(sf_reactor *reactor, sf_op *op)
{
    (void)reactor;
    (void)op;
}

static void pass_time(sf_reactor *reactor, int timeout_ms)
{
    (void)reactor;
    require(timeout_ms >= 0, "deadlock");
    iterations_in_this_ms = timeout_ms ? 0 : iterations_in_this_ms + 1;
    world.now_ms += (uint64_t)timeout_ms;
    require(iterations_in_this_ms < MAX_ITERATIONS_A_MS &&
                world.now_ms < world.batch_ms + MAX_MS_WITHOUT_A_BATCH,
            "livelock");
}

void world_begin(uint64_t seed)
{
    world = (world_state){
        .seed = seed,
        .now_ms = START_MS,
        .random = {seed},
        .reactor = {.submit = ignore, .withdraw = ignore, .wait = pass_time, .now_ms = START_MS},
    };
    sf_list_init(&world.reactor.completed);
    sf_list_init(&world.reactor.timers);
}

void world_turn(void)
{
    sf_reactor_run_once(&world.reactor);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now);
pid_t __wrap_getpid(void);
ssize_t __wrap_getrandom(void *data, size_t bytes, unsigned flags);
ssize_t __wrap_send(int fd, const void *data, size_t bytes, int flags);
sf_prefault *__wrap_sf_prefault_start(const uint8_t *data, size_t bytes);
void __wrap_sf_thread_pool_submit(sf_thread_pool *thread_pool, sf_job *job);
void __wrap_sf_thread_pool_cancel(sf_thread_pool *thread_pool, sf_job *job);
bool __wrap_sf_thread_pool_try_cancel(sf_thread_pool *thread_pool, sf_job *job);
void __wrap_sf_thread_pool_drain(const sf_thread_pool *thread_pool);

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    uint64_t ms =
        clock == CLOCK_PROCESS_CPUTIME_ID ? 0 : world.now_ms; /* work takes no time here */
    *now = (struct timespec){(time_t)(ms / 1000), (long)(ms % 1000 * 1000000)};
    return 0;
}

pid_t __wrap_getpid(void)
{
    return (pid_t)(world.seed % 30000);
}

ssize_t __wrap_getrandom(void *data, size_t bytes, unsigned flags)
{
    (void)flags;
    rng_fill(&world.random, data, bytes);
    return (ssize_t)bytes;
}

ssize_t __wrap_send(int fd, const void *data, size_t bytes, int flags)
{
    (void)data;
    (void)flags;
    world.on_doorbell(fd);
    return (ssize_t)bytes;
}

sf_prefault *__wrap_sf_prefault_start(const uint8_t *data, size_t bytes)
{
    (void)data;
    (void)bytes;
    return NULL;
}

static void run_job(sf_timer *timer)
{
    struct timed_job *slot = SF_CONTAINER(timer, struct timed_job, timer);
    sf_job *job = slot->job;
    slot->job = NULL;
    job->queued = false;
    job->run(job);
    job->done(job);
}

static struct timed_job *slot_of(const sf_job *job)
{
    struct timed_job *slot = jobs;
    while (slot < jobs + MAX_JOBS - 1 && slot->job != job)
        slot++;
    require(slot->job == job, "too many jobs");
    return slot;
}

void __wrap_sf_thread_pool_submit(sf_thread_pool *thread_pool, sf_job *job)
{
    struct timed_job *slot = slot_of(NULL);
    *slot = (struct timed_job){{.fire = run_job}, job, thread_pool};
    job->queued = true;
    world_after(&slot->timer, world_below(4));
}

void __wrap_sf_thread_pool_cancel(sf_thread_pool *thread_pool, sf_job *job)
{
    (void)thread_pool;
    if (!job->queued)
        return;
    struct timed_job *slot = slot_of(job);
    sf_timer_stop(&slot->timer);
    slot->job = NULL;
    job->queued = false;
    if (world_below(2)) /* a real thread may have begun the job already */
        job->run(job);
}

bool __wrap_sf_thread_pool_try_cancel(sf_thread_pool *thread_pool, sf_job *job)
{
    if (job->queued && world_below(2)) /* a real thread may be running the job */
        return false;
    __wrap_sf_thread_pool_cancel(thread_pool, job);
    return true;
}

void __wrap_sf_thread_pool_drain(const sf_thread_pool *thread_pool)
{
    for (struct timed_job *slot = jobs; slot < jobs + MAX_JOBS;) {
        if (!slot->job || slot->thread_pool != thread_pool) {
            slot++;
            continue;
        }
        sf_timer_stop(&slot->timer);
        run_job(&slot->timer);
        slot = jobs; /* the callback may have submitted another */
    }
}
