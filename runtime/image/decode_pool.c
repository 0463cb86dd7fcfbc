#include "runtime/image/decode_pool.h"

#include "runtime/image/decode_context.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

struct sf_decode_pool {
    sf_image_spec spec;
    pid_t owner;
    uint32_t thread_count;

    pthread_mutex_t lock;
    pthread_cond_t has_work, has_finished;
    sf_link queue; /* commissions with images that have not begun */
    bool is_closing;
    sf_decode_context spare; /* for one who waits, where there are no threads */

    pthread_t threads[];
};

/* Lets go of the lock meanwhile. */
static void render_next(sf_decode_pool *decode_pool, sf_decode_job *decode_job,
                        sf_decode_context *decode_context)
{
    size_t index = decode_job->begun++;
    if (decode_job->begun == decode_job->count)
        sf_link_remove(&decode_job->link);
    pthread_mutex_unlock(&decode_pool->lock);
    sf_decode_item *picture = &decode_job->pictures[index];
    sf_failure failure;
    picture->cause = sf_decode_context_render(
        decode_context, picture->data, picture->bytes, picture->seed,
        decode_job->out + index * sf_image_spec_bytes(&decode_pool->spec), &failure);
    if (picture->cause < 0)
        snprintf(picture->reason, sizeof picture->reason, "%.*s", (int)sizeof picture->reason - 1,
                 failure.text);
    pthread_mutex_lock(&decode_pool->lock);
    if (++decode_job->finished == decode_job->begun && !sf_link_listed(&decode_job->link))
        pthread_cond_broadcast(&decode_pool->has_finished);
}

static void *work(void *user)
{
    sf_decode_pool *decode_pool = user;
    sf_decode_context decode_context = {.spec = &decode_pool->spec};
    pthread_setname_np(pthread_self(), "shardfeed-image");
    pthread_mutex_lock(&decode_pool->lock);
    while (!decode_pool->is_closing || !sf_list_empty(&decode_pool->queue)) {
        if (sf_list_empty(&decode_pool->queue))
            pthread_cond_wait(&decode_pool->has_work, &decode_pool->lock);
        else
            render_next(decode_pool, SF_CONTAINER(decode_pool->queue.next, sf_decode_job, link),
                        &decode_context);
    }
    pthread_mutex_unlock(&decode_pool->lock);
    sf_decode_context_clear(&decode_context);
    return NULL;
}

int sf_decode_pool_open(const sf_image_spec *spec, uint32_t threads, sf_decode_pool **out,
                        sf_failure *failure)
{
    if (sf_check_range("the number of threads for images", threads, 0, SF_MAX_IMAGE_THREADS,
                       failure))
        return SF_CAUSE_SETTING;
    sf_decode_pool *decode_pool = malloc(sizeof *decode_pool + threads * sizeof(pthread_t));
    if (!decode_pool)
        return sf_fail_memory(failure);
    *decode_pool = (sf_decode_pool){.spec = *spec,
                                    .owner = getpid(),
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .has_work = PTHREAD_COND_INITIALIZER,
                                    .spare.spec = &decode_pool->spec};
    sf_list_init(&decode_pool->queue);
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&decode_pool->has_finished, &steady);

    /* Signals are for the program's own threads. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = 0;
    while (decode_pool->thread_count < threads &&
           !(error = pthread_create(&decode_pool->threads[decode_pool->thread_count], NULL, work,
                                    decode_pool)))
        decode_pool->thread_count++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) {
        sf_decode_pool_close(decode_pool);
        return sf_fail_errno(failure, error, "start threads for images");
    }
    *out = decode_pool;
    return 0;
}

void sf_decode_pool_close(sf_decode_pool *decode_pool)
{
    if (decode_pool && sf_decode_pool_is_own(decode_pool)) {
        pthread_mutex_lock(&decode_pool->lock);
        decode_pool->is_closing = true;
        pthread_cond_broadcast(&decode_pool->has_work);
        pthread_mutex_unlock(&decode_pool->lock);
        for (uint32_t i = 0; i < decode_pool->thread_count; i++)
            pthread_join(decode_pool->threads[i], NULL);
        sf_decode_context_clear(&decode_pool->spare);
    }
    free(decode_pool);
}

bool sf_decode_pool_is_own(const sf_decode_pool *decode_pool)
{
    return decode_pool->owner == getpid();
}

sf_decode_job *sf_decode_job_new(size_t count, void *out)
{
    sf_decode_job *decode_job = calloc(1, sizeof *decode_job + count * sizeof(sf_decode_item));
    if (decode_job) {
        decode_job->out = out;
        decode_job->count = count;
    }
    return decode_job;
}

void sf_decode_pool_submit(sf_decode_pool *decode_pool, sf_decode_job *decode_job)
{
    if (decode_job->count == 0 || decode_pool->thread_count == 0)
        return;
    pthread_mutex_lock(&decode_pool->lock);
    sf_list_append(&decode_pool->queue, &decode_job->link);
    pthread_cond_broadcast(&decode_pool->has_work);
    pthread_mutex_unlock(&decode_pool->lock);
}

static void render_until(sf_decode_pool *decode_pool, sf_decode_job *decode_job,
                         uint64_t deadline_ms)
{
    sf_decode_context decode_context = decode_pool->spare;
    decode_pool->spare = (sf_decode_context){.spec = &decode_pool->spec};
    while (decode_job->begun < decode_job->count) {
        render_next(decode_pool, decode_job, &decode_context);
        if (sf_now_ms() >= deadline_ms)
            break;
    }
    sf_decode_context_clear(&decode_pool->spare);
    decode_pool->spare = decode_context;
}

bool sf_decode_pool_wait(sf_decode_pool *decode_pool, sf_decode_job *decode_job,
                         uint32_t timeout_ms)
{
    uint64_t deadline_ms = sf_now_ms() + timeout_ms;
    const struct timespec deadline = {(time_t)(deadline_ms / 1000),
                                      (long)(deadline_ms % 1000 * 1000000)};
    pthread_mutex_lock(&decode_pool->lock);
    if (decode_pool->thread_count == 0)
        render_until(decode_pool, decode_job, deadline_ms);
    while (decode_job->finished < decode_job->count &&
           pthread_cond_timedwait(&decode_pool->has_finished, &decode_pool->lock, &deadline) == 0) {
    }
    bool is_done = decode_job->finished == decode_job->count;
    pthread_mutex_unlock(&decode_pool->lock);
    return is_done;
}

void sf_decode_pool_withdraw(sf_decode_pool *decode_pool, sf_decode_job *decode_job)
{
    pthread_mutex_lock(&decode_pool->lock);
    sf_link_remove(&decode_job->link);
    while (decode_job->finished < decode_job->begun)
        pthread_cond_wait(&decode_pool->has_finished, &decode_pool->lock);
    pthread_mutex_unlock(&decode_pool->lock);
}
