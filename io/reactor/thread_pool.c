#include "io/reactor/thread_pool.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct sf_thread_pool {
    /* Only the reactor's thread touches these. */
    sf_reactor *reactor;
    sf_op doorbell_op;
    int doorbell_fd;
    unsigned max_threads, thread_count;

    /* The lock guards these. */
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_run;
    sf_link queue, finished;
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
    if (sf_list_empty(&thread_pool->finished))
        eventfd_write(thread_pool->doorbell_fd, 1);
    sf_list_append(&thread_pool->finished, &job->link);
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

/* Finished jobs are taken one at a time, since a callback may cancel the others. */
static void on_doorbell(sf_op *op, int result)
{
    (void)result;
    sf_thread_pool *thread_pool = SF_CONTAINER(op, sf_thread_pool, doorbell_op);
    eventfd_t rings;
    eventfd_read(thread_pool->doorbell_fd, &rings);
    sf_reactor_poll(thread_pool->reactor, op, thread_pool->doorbell_fd, POLLIN);
    for (;;) {
        pthread_mutex_lock(&thread_pool->lock);
        sf_link *link = sf_list_pop(&thread_pool->finished);
        pthread_mutex_unlock(&thread_pool->lock);
        if (!link)
            return;
        sf_job *job = SF_CONTAINER(link, sf_job, link);
        job->done(job);
    }
}

sf_thread_pool *sf_thread_pool_open(sf_reactor *reactor, unsigned max_threads)
{
    sf_thread_pool *thread_pool = calloc(1, sizeof *thread_pool + max_threads * sizeof(pthread_t));
    if (!thread_pool || (thread_pool->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        free(thread_pool);
        return NULL;
    }
    thread_pool->reactor = reactor;
    thread_pool->max_threads = max_threads;
    thread_pool->doorbell_op.done = on_doorbell;
    pthread_mutex_init(&thread_pool->lock, NULL);
    pthread_cond_init(&thread_pool->has_work, NULL);
    pthread_cond_init(&thread_pool->has_run, NULL);
    sf_list_init(&thread_pool->queue);
    sf_list_init(&thread_pool->finished);
    sf_reactor_poll(reactor, &thread_pool->doorbell_op, thread_pool->doorbell_fd, POLLIN);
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
    sf_reactor_cancel(thread_pool->reactor, &thread_pool->doorbell_op);
    close(thread_pool->doorbell_fd);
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

void sf_thread_pool_cancel(sf_thread_pool *thread_pool, sf_job *job)
{
    pthread_mutex_lock(&thread_pool->lock);
    while (job->running)
        pthread_cond_wait(&thread_pool->has_run, &thread_pool->lock);
    thread_pool->unfinished -= job->queued;
    job->queued = false;
    sf_link_remove(&job->link);
    pthread_mutex_unlock(&thread_pool->lock);
}
