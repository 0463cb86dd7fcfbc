/* Threads for work that would hold up the reactor. All calls are from the reactor's thread. */
#ifndef SF_IO_REACTOR_THREAD_POOL_H
#define SF_IO_REACTOR_THREAD_POOL_H

#include "io/reactor/reactor.h"

typedef struct sf_thread_pool sf_thread_pool;

/** The caller owns the job, sets `run`, `done` and `deadline_ms`, and leaves the rest zero. */
typedef struct sf_job {
    void (*run)(struct sf_job *job);  /* on one of the pool's threads */
    void (*done)(struct sf_job *job); /* afterwards, from the reactor */
    uint64_t deadline_ms;             /* the nearest goes first */

    /* The pool's lock guards these. */
    sf_link link;
    bool queued, running;
} sf_job;

/** Threads start as they are needed. Returns NULL if the system refuses. */
sf_thread_pool *sf_thread_pool_open(sf_reactor *reactor, unsigned max_threads);
/** No job may be queued or running. Does nothing if `thread_pool` is NULL. */
void sf_thread_pool_close(sf_thread_pool *thread_pool);

void sf_thread_pool_submit(sf_thread_pool *thread_pool, sf_job *job);
/** On return the job is not running, and `done` will not be called. It may have run. Does nothing
 * to an idle job. This waits for a running job, so it is not for one that touches files. */
void sf_thread_pool_cancel(sf_thread_pool *thread_pool, sf_job *job);
/** The same, but if the job is running it returns false, and `done` will be called. The caller may
 * then replace `done`. */
bool sf_thread_pool_try_cancel(sf_thread_pool *thread_pool, sf_job *job);

/** Wait for all jobs and run their callbacks, also for those that the callbacks submit. Does
 * nothing if `thread_pool` is NULL. */
void sf_thread_pool_drain(sf_thread_pool *thread_pool);

#endif
