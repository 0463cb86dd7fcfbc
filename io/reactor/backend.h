/* What reactor.c needs from io_uring and from epoll. */
#ifndef SF_IO_REACTOR_BACKEND_H
#define SF_IO_REACTOR_BACKEND_H

#include "io/reactor/kind.h"
#include "io/reactor/op.h"

typedef struct sf_reactor sf_reactor;

/* The most to copy on the reactor's own thread for one operation. Long iterations would leave
 * consumers without batches, and read-ahead would then fill cold memory. */
#define SF_INLINE_COPY_BYTES (256 * SF_KIB)

/** The first member of each backend's own state. */
struct sf_reactor {
    sf_reactor_kind kind;
    void (*submit)(sf_reactor *reactor, sf_op *op);
    /** Return once the kernel is done with the operation. It may be completed meanwhile. */
    void (*withdraw)(sf_reactor *reactor, sf_op *op);
    /** Complete what has finished, after waiting at most timeout_ms (-1: no limit) for anything. */
    void (*wait)(sf_reactor *reactor, int timeout_ms);
    void (*close)(sf_reactor *reactor);

    sf_link completed; /* operations whose callbacks have yet to run */
    sf_link timers;    /* earliest first */
    uint64_t now_ms;
    bool copies_inline;
};

static inline void sf_reactor_complete(sf_reactor *reactor, sf_op *op, int result)
{
    op->result = result;
    op->pending = false;
    sf_list_append(&reactor->completed, &op->link);
}

int sf_reactor_open_uring(sf_reactor **out, sf_failure *failure);
int sf_reactor_open_epoll(sf_reactor **out, sf_failure *failure);

#endif
