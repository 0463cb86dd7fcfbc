#include "io/reactor/thread_pool.h"

#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct sf_crew {
    /* The reactor's. */
    sf_reactor *reactor;
    sf_op bell_op;
    int bell_fd;
    unsigned most_threads, thread_count;

    /* Under the lock. */
    pthread_mutex_t lock;
    pthread_cond_t has_work, has_run;
    sf_link queue, finished;
    unsigned unfinished;
    bool leaving;

    pthread_t threads[];
};

/* Holds the lock before and after. */
static void run_first(sf_crew *crew)
{
    sf_job *job = SF_CONTAINER(sf_list_pop(&crew->queue), sf_job, link);
    job->queued = false;
    job->running = true;
    pthread_mutex_unlock(&crew->lock);
    job->run(job);
    pthread_mutex_lock(&crew->lock);
    job->running = false;
    crew->unfinished--;
    if (sf_list_empty(&crew->finished))
        eventfd_write(crew->bell_fd, 1);
    sf_list_append(&crew->finished, &job->link);
    pthread_cond_signal(&crew->has_run);
}

static void *work(void *argument)
{
    sf_crew *crew = argument;
    pthread_mutex_lock(&crew->lock);
    while (!crew->leaving) {
        if (sf_list_empty(&crew->queue))
            pthread_cond_wait(&crew->has_work, &crew->lock);
        else
            run_first(crew);
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

/* One at a time, since a callback may cancel the others. */
static void on_bell(sf_op *op, int result)
{
    (void)result;
    sf_crew *crew = SF_CONTAINER(op, sf_crew, bell_op);
    eventfd_t rings;
    eventfd_read(crew->bell_fd, &rings);
    sf_reactor_poll(crew->reactor, op, crew->bell_fd, POLLIN);
    for (;;) {
        pthread_mutex_lock(&crew->lock);
        sf_link *link = sf_list_pop(&crew->finished);
        pthread_mutex_unlock(&crew->lock);
        if (!link)
            return;
        sf_job *job = SF_CONTAINER(link, sf_job, link);
        job->done(job);
    }
}

sf_crew *sf_crew_open(sf_reactor *reactor, unsigned most_threads)
{
    sf_crew *crew = calloc(1, sizeof *crew + most_threads * sizeof(pthread_t));
    if (!crew || (crew->bell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        free(crew);
        return NULL;
    }
    crew->reactor = reactor;
    crew->most_threads = most_threads;
    crew->bell_op.done = on_bell;
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->has_work, NULL);
    pthread_cond_init(&crew->has_run, NULL);
    sf_list_init(&crew->queue);
    sf_list_init(&crew->finished);
    sf_reactor_poll(reactor, &crew->bell_op, crew->bell_fd, POLLIN);
    return crew;
}

void sf_crew_close(sf_crew *crew)
{
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->leaving = true;
    pthread_cond_broadcast(&crew->has_work);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->thread_count; i++)
        pthread_join(crew->threads[i], NULL);
    sf_reactor_cancel(crew->reactor, &crew->bell_op);
    close(crew->bell_fd);
    pthread_cond_destroy(&crew->has_run);
    pthread_cond_destroy(&crew->has_work);
    pthread_mutex_destroy(&crew->lock);
    free(crew);
}

void sf_crew_submit(sf_crew *crew, sf_job *job)
{
    pthread_mutex_lock(&crew->lock);
    SF_LIST_INSERT_BY(sf_job, job, &crew->queue, deadline_ms);
    job->queued = true;
    if (++crew->unfinished > crew->thread_count && crew->thread_count < crew->most_threads &&
        pthread_create(&crew->threads[crew->thread_count], NULL, work, crew) == 0)
        crew->thread_count++;
    if (crew->thread_count == 0) /* the system refuses threads */
        run_first(crew);
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_signal(&crew->has_work);
}

void sf_crew_cancel(sf_crew *crew, sf_job *job)
{
    pthread_mutex_lock(&crew->lock);
    while (job->running)
        pthread_cond_wait(&crew->has_run, &crew->lock);
    crew->unfinished -= job->queued;
    job->queued = false;
    sf_link_remove(&job->link);
    pthread_mutex_unlock(&crew->lock);
}
