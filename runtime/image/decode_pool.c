#include "runtime/image/decode_pool.h"

#include "io/base/thread.h"
#include "runtime/image/decode_context.h"

#include <stdio.h>
#include <stdlib.h>

struct sf_decode_pool {
    const sf_image_spec *views;
    uint32_t view_count;
    pid_t owner;
    uint32_t thread_count;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_finished;
    sf_link queue; /* the jobs that have images left to begin, oldest first */
    bool is_closing;
    sf_decode_context spare; /* lent to the waiting thread, in a pool without threads */

    pthread_t threads[];
};

/* The caller holds the lock, which is released while the image is decoded. */
static void decode_next(sf_decode_pool *pool, sf_decode_job *job, sf_decode_context *context)
{
    size_t index = job->begun++;
    if (job->begun == job->count)
        sf_link_remove(&job->link);
    pthread_mutex_unlock(&pool->lock);
    sf_decode_item *item = &job->items[index];
    sf_failure failure;
    void *out[SF_MAX_VIEWS];
    context->views = job->views ? job->views : pool->views;
    for (uint32_t view = 0; view < pool->view_count; view++)
        out[view] = job->out[view] + index * sf_image_spec_bytes(&context->views[view]);
    item->cause = sf_decode_context_run(context, item->files, item->seed, out, &failure);
    if (item->cause < 0) {
        item->field = context->field;
        item->is_over_limit = context->is_over_limit;
        snprintf(item->reason, sizeof item->reason, "%.*s", (int)sizeof item->reason - 1,
                 failure.text);
    }
    pthread_mutex_lock(&pool->lock);
    if (++job->finished == job->begun && !sf_link_listed(&job->link))
        pthread_cond_broadcast(&pool->has_finished);
}

static void *work(void *user)
{
    sf_decode_pool *pool = user;
    sf_decode_context context = sf_decode_context_make(pool->views, pool->view_count);
    pthread_setname_np(pthread_self(), "shardfeed-image");
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_closing || !sf_list_empty(&pool->queue)) {
        if (sf_list_empty(&pool->queue))
            pthread_cond_wait(&pool->has_work, &pool->lock);
        else
            decode_next(pool, SF_CONTAINER(pool->queue.next, sf_decode_job, link), &context);
    }
    pthread_mutex_unlock(&pool->lock);
    sf_decode_context_clear(&context);
    return NULL;
}

int sf_decode_pool_open(const sf_image_spec *views, uint32_t view_count, uint32_t threads,
                        sf_decode_pool **out, sf_failure *failure)
{
    if (sf_check_range("the number of threads for images", threads, 0, SF_MAX_IMAGE_THREADS,
                       failure))
        return SF_CAUSE_SETTING;
    sf_decode_pool *pool = malloc(sizeof *pool + threads * sizeof(pthread_t));
    if (!pool)
        return sf_fail_memory(failure);
    *pool = (sf_decode_pool){.views = views,
                             .view_count = view_count,
                             .owner = getpid(),
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .has_work = PTHREAD_COND_INITIALIZER,
                             .spare = sf_decode_context_make(views, view_count)};
    sf_list_init(&pool->queue);
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&pool->has_finished, &monotonic);

    int error = 0;
    while (pool->thread_count < threads && !(error = sf_thread_start_without_signals(
                                                 &pool->threads[pool->thread_count], work, pool)))
        pool->thread_count++;
    if (error) {
        sf_decode_pool_close(pool);
        return sf_fail_errno(failure, error, "start threads for images");
    }
    *out = pool;
    return 0;
}

void sf_decode_pool_close(sf_decode_pool *pool)
{
    if (pool && sf_decode_pool_is_own(pool)) {
        pthread_mutex_lock(&pool->lock);
        pool->is_closing = true;
        pthread_cond_broadcast(&pool->has_work);
        pthread_mutex_unlock(&pool->lock);
        for (uint32_t i = 0; i < pool->thread_count; i++)
            pthread_join(pool->threads[i], NULL);
        sf_decode_context_clear(&pool->spare);
    }
    free(pool);
}

bool sf_decode_pool_is_own(const sf_decode_pool *pool)
{
    return pool->owner == getpid();
}

sf_decode_job *sf_decode_job_new(size_t count, uint32_t fields)
{
    sf_decode_job *job =
        calloc(1, sizeof *job + count * (sizeof(sf_decode_item) + fields * sizeof(sf_image_file)));
    if (!job)
        return NULL;
    job->count = count;
    for (size_t i = 0; i < count; i++)
        job->items[i].files = (sf_image_file *)(void *)(job->items + count) + i * fields;
    return job;
}

void sf_decode_pool_submit(sf_decode_pool *pool, sf_decode_job *job)
{
    if (job->count == 0 || pool->thread_count == 0)
        return;
    pthread_mutex_lock(&pool->lock);
    sf_list_append(&pool->queue, &job->link);
    pthread_cond_broadcast(&pool->has_work);
    pthread_mutex_unlock(&pool->lock);
}

static void decode_until(sf_decode_pool *pool, sf_decode_job *job, uint64_t deadline_ms)
{
    sf_decode_context context = pool->spare;
    pool->spare = sf_decode_context_make(pool->views, pool->view_count);
    while (job->begun < job->count && !job->is_withdrawn) {
        decode_next(pool, job, &context);
        if (sf_now_ms() >= deadline_ms)
            break;
    }
    sf_decode_context_clear(&pool->spare);
    pool->spare = context;
}

static bool is_over(const sf_decode_job *job)
{
    return job->finished == (job->is_withdrawn ? job->begun : job->count);
}

bool sf_decode_pool_wait(sf_decode_pool *pool, sf_decode_job *job, uint32_t timeout_ms)
{
    uint64_t deadline_ms = sf_now_ms() + timeout_ms;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000 * 1000000)};
    pthread_mutex_lock(&pool->lock);
    if (pool->thread_count == 0)
        decode_until(pool, job, deadline_ms);
    while (!is_over(job) &&
           pthread_cond_timedwait(&pool->has_finished, &pool->lock, &deadline) == 0) {
    }
    bool is_done = is_over(job);
    pthread_mutex_unlock(&pool->lock);
    return is_done;
}

void sf_decode_pool_withdraw(sf_decode_pool *pool, sf_decode_job *job)
{
    pthread_mutex_lock(&pool->lock);
    sf_link_remove(&job->link);
    job->is_withdrawn = true;
    pthread_cond_broadcast(&pool->has_finished); /* another thread may be waiting for the job */
    while (!is_over(job))
        pthread_cond_wait(&pool->has_finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
