/* One thread's event loop: sockets, file reads and timers, on io_uring or epoll.
 * Callbacks run only from sf_reactor_run_once(), and may start or cancel anything. */
#ifndef SF_IO_REACTOR_REACTOR_H
#define SF_IO_REACTOR_REACTOR_H

#include "io/base/failure.h"
#include "io/base/list.h"

typedef struct sf_reactor sf_reactor;

typedef enum {
    SF_REACTOR_ANY,
    SF_REACTOR_URING,
    SF_REACTOR_EPOLL,
} sf_reactor_kind;

/** One operation, owned by the caller. Zero it and set `done`. A descriptor takes one at a time. */
typedef struct sf_op {
    /** `result` is poll's events, a count of bytes, or -errno. */
    void (*done)(struct sf_op *op, int result);

    /* The reactor's. */
    sf_link link;
    enum {
        SF_OP_POLL,
        SF_OP_RECV,
        SF_OP_READ
    } type;
    bool pending;
    int fd, result;
    uint32_t events, bytes;
    void *buffer;
    uint64_t offset;
} sf_op;

/** Owned by the caller. Zero it and set `fire`. */
typedef struct sf_timer {
    void (*fire)(struct sf_timer *timer);
    sf_link link;
    uint64_t due_ms;
} sf_timer;

/** The kind that SHARDFEED_IO asks for. */
int sf_reactor_kind_from_environment(sf_reactor_kind *kind, sf_failure *failure);
const char *sf_reactor_kind_name(sf_reactor_kind kind);

/** SF_REACTOR_ANY takes io_uring where the system allows it, and epoll otherwise. */
int sf_reactor_open(sf_reactor_kind kind, sf_reactor **out, sf_failure *failure);
/** No operation may be pending. */
void sf_reactor_close(sf_reactor *reactor);
sf_reactor_kind sf_reactor_kind_of(const sf_reactor *reactor);

/** Sleep until something is due, then run the callbacks of all that is. */
void sf_reactor_run_once(sf_reactor *reactor);
/** The time at which the current turn woke. */
uint64_t sf_reactor_now_ms(const sf_reactor *reactor);

/* Each completes once. Receives and reads may be short. */
void sf_reactor_poll(sf_reactor *reactor, sf_op *op, int fd, uint32_t events);
void sf_reactor_recv(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes);
void sf_reactor_read(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes,
                     uint64_t offset);

/** On return the callback will not run and the buffer is no longer written. Bytes that a receive
 * had taken are lost. Does nothing to an idle operation. Call it before closing the descriptor. */
void sf_reactor_cancel(sf_reactor *reactor, sf_op *op);

/** Set or move a timer. A due_ms of 0 means as soon as this turn's completions have run. */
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
