#include "io/reactor/thread_pool.h"

#include "io/reactor/inbox.h"

#include <stdlib.h>

struct sf_thread_pool {
    /* Only the reactor's thread touches these. */
    unsigned max_threads, thread_count;

    /* The lock guards these. */
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_run;
    sf_link queue;
    sf_inbox finished;
    unsigned unfinished;
    bool closing;

    pthread_t threads[];
};

/* The caller holds the lock, which is released while the job runs. */
static void run_first(sf_thread_pool *thread_pool)
{
    sf_job *job = SF_CONTAINER(sf_list_pop(&thread_pool->queue), sf_job, link);
    job->queued = false;
    job->running = true;
    pthread_mutex_unlock(&thread_pool->lock);
    job->run(job);
    pthread_mutex_lock(&thread_pool->lock);
    job->running = false;
    thread_pool->unfinished--;
    sf_inbox_post(&thread_pool->finished, &job->link);
    pthread_cond_signal(&thread_pool->has_run);
}

static void *work(void *argument)
{
    sf_thread_pool *thread_pool = argument;
    pthread_mutex_lock(&thread_pool->lock);
    while (!thread_pool->closing) {
        if (sf_list_empty(&thread_pool->queue))
            pthread_cond_wait(&thread_pool->has_work, &thread_pool->lock);
        else
            run_first(thread_pool);
    }
    pthread_mutex_unlock(&thread_pool->lock);
    return NULL;
}

static void on_finished(sf_link *link)
{
    sf_job *job = SF_CONTAINER(link, sf_job, link);
    job->done(job);
}

sf_thread_pool *sf_thread_pool_open(sf_reactor *reactor, unsigned max_threads)
{
    sf_thread_pool *thread_pool = calloc(1, sizeof *thread_pool + max_threads * sizeof(pthread_t));
    if (!thread_pool ||
        !sf_inbox_open(&thread_pool->finished, reactor, &thread_pool->lock, on_finished)) {
        free(thread_pool);
        return NULL;
    }
    thread_pool->max_threads = max_threads;
    pthread_mutex_init(&thread_pool->lock, NULL);
    pthread_cond_init(&thread_pool->has_work, NULL);
    pthread_cond_init(&thread_pool->has_run, NULL);
    sf_list_init(&thread_pool->queue);
    return thread_pool;
}

void sf_thread_pool_close(sf_thread_pool *thread_pool)
{
    if (!thread_pool)
        return;
    pthread_mutex_lock(&thread_pool->lock);
    thread_pool->closing = true;
    pthread_cond_broadcast(&thread_pool->has_work);
    pthread_mutex_unlock(&thread_pool->lock);
    for (unsigned i = 0; i < thread_pool->thread_count; i++)
        pthread_join(thread_pool->threads[i], NULL);
    sf_inbox_close(&thread_pool->finished);
    pthread_cond_destroy(&thread_pool->has_run);
    pthread_cond_destroy(&thread_pool->has_work);
    pthread_mutex_destroy(&thread_pool->lock);
    free(thread_pool);
}

void sf_thread_pool_submit(sf_thread_pool *thread_pool, sf_job *job)
{
    pthread_mutex_lock(&thread_pool->lock);
    SF_LIST_INSERT_BY(sf_job, job, &thread_pool->queue, deadline_ms);
    job->queued = true;
    if (++thread_pool->unfinished > thread_pool->thread_count &&
        thread_pool->thread_count < thread_pool->max_threads &&
        pthread_create(&thread_pool->threads[thread_pool->thread_count], NULL, work, thread_pool) ==
            0)
        thread_pool->thread_count++;
    if (thread_pool->thread_count == 0) /* the system refuses threads */
        run_first(thread_pool);
    pthread_mutex_unlock(&thread_pool->lock);
    pthread_cond_signal(&thread_pool->has_work);
}

/* The caller holds the lock, and the job is not running. */
static void take_out(sf_thread_pool *thread_pool, sf_job *job)
{
    thread_pool->unfinished -= job->queued;
    job->queued = false;
    sf_link_remove(&job->link);
}

void sf_thread_pool_cancel(sf_thread_pool *thread_pool, sf_job *job)
{
    pthread_mutex_lock(&thread_pool->lock);
    while (job->running)
        pthread_cond_wait(&thread_pool->has_run, &thread_pool->lock);
    take_out(thread_pool, job);
    pthread_mutex_unlock(&thread_pool->lock);
}

bool sf_thread_pool_try_cancel(sf_thread_pool *thread_pool, sf_job *job)
{
    pthread_mutex_lock(&thread_pool->lock);
    bool is_running = job->running;
    if (!is_running)
        take_out(thread_pool, job);
    pthread_mutex_unlock(&thread_pool->lock);
    return !is_running;
}

void sf_thread_pool_drain(sf_thread_pool *thread_pool)
{
    for (bool has_any = thread_pool != NULL; has_any;) {
        pthread_mutex_lock(&thread_pool->lock);
        while (thread_pool->unfinished > 0)
            pthread_cond_wait(&thread_pool->has_run, &thread_pool->lock);
        has_any = !sf_list_empty(&thread_pool->finished.items);
        pthread_mutex_unlock(&thread_pool->lock);
        sf_inbox_deliver(&thread_pool->finished);
    }
}
