/* Threads for work that would hold up the reactor. All calls are from the reactor's thread. */
#ifndef SF_IO_REACTOR_THREAD_POOL_H
#define SF_IO_REACTOR_THREAD_POOL_H

#include "io/reactor/reactor.h"

typedef struct sf_thread_pool sf_thread_pool;

/** Owned by the caller, who zeroes it and sets the first group. */
typedef struct sf_job {
    void (*run)(struct sf_job *job);  /* on one of the crew's threads */
    void (*done)(struct sf_job *job); /* afterwards, from the reactor */
    uint64_t deadline_ms;             /* the nearest goes first */

    /* The crew's, under its lock. */
    sf_link link;
    bool queued, running;
} sf_job;

/** Threads start as they are needed. Returns NULL if the system refuses. */
sf_thread_pool *sf_thread_pool_open(sf_reactor *reactor, unsigned max_threads);
/** No job may be left. Takes NULL. */
void sf_thread_pool_close(sf_thread_pool *thread_pool);

void sf_thread_pool_submit(sf_thread_pool *thread_pool, sf_job *job);
/** On return the job is not running, and `done` will not be called. It may have run. Does nothing
 * to an idle job. */
void sf_thread_pool_cancel(sf_thread_pool *thread_pool, sf_job *job);

#endif
