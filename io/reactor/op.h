/* An I/O operation, as the reactor and its backends pass it to each other. */
#ifndef SF_IO_REACTOR_OP_H
#define SF_IO_REACTOR_OP_H

#include "io/base/list.h"

/** The caller owns the operation, sets `done` and leaves the other members zero. A descriptor can
 * have one pending operation at a time. */
typedef struct sf_op {
    /** `result` is poll's events, a count of bytes, or -errno. */
    void (*done)(struct sf_op *op, int result);

    /* Only the reactor and its backend touch the members below. */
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

#endif
