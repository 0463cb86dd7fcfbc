/* One thread's event loop: sockets, file reads and timers, on io_uring or epoll.
 * Callbacks run only from sf_reactor_run_once(), and may start or cancel anything. */
#ifndef SF_IO_REACTOR_REACTOR_H
#define SF_IO_REACTOR_REACTOR_H

#include "io/reactor/kind.h"
#include "io/reactor/op.h"

typedef struct sf_reactor sf_reactor;

/** The caller owns the timer, sets `fire` and leaves the other members zero. */
typedef struct sf_timer {
    void (*fire)(struct sf_timer *timer);
    sf_link link;
    uint64_t due_ms;
} sf_timer;

/** SF_REACTOR_ANY picks io_uring where the system allows it, and epoll otherwise. Returns 0 or
 * SF_CAUSE_SYSTEM. */
int sf_reactor_open(sf_reactor_kind kind, sf_reactor **out, sf_failure *failure);
/** No operation may be pending. Does nothing if `reactor` is NULL. */
void sf_reactor_close(sf_reactor *reactor);
sf_reactor_kind sf_reactor_kind_of(const sf_reactor *reactor);

/** Make all copies on the reactor's own thread, which has nothing else to do. */
void sf_reactor_copy_inline(sf_reactor *reactor);

/** Sleep until something is due, then run the callbacks of everything that is due. */
void sf_reactor_run_once(sf_reactor *reactor);
/** The time at which the current sf_reactor_run_once() woke up. */
uint64_t sf_reactor_now_ms(const sf_reactor *reactor);

/* Each of these completes once, by calling op->done. Receives and reads may be short. */
void sf_reactor_poll(sf_reactor *reactor, sf_op *op, int fd, uint32_t events);
void sf_reactor_recv(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes);
void sf_reactor_read(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes,
                     uint64_t offset);

/** On return the callback will not run and the buffer is no longer written. Bytes that a receive
 * had taken are lost. Does nothing to an idle operation. Call it before closing the descriptor. */
void sf_reactor_cancel(sf_reactor *reactor, sf_op *op);

/** Set or move a timer. A due_ms of 0 means as soon as this iteration's completions have run. */
void sf_timer_start(sf_reactor *reactor, sf_timer *timer, uint64_t due_ms);

static inline void sf_timer_stop(sf_timer *timer)
{
    sf_link_remove(&timer->link);
}

static inline bool sf_timer_running(const sf_timer *timer)
{
    return sf_link_listed(&timer->link);
}

#endif
