/* The reactor's backend for io_uring. */
#include "io/reactor/backend.h"

#include <errno.h>
#include <liburing.h>
#include <stdlib.h>

enum {
    QUEUE_ENTRIES = 256,
    MAX_COPIERS = 8
};
#define OFFLOADED_COPY_BYTES SF_MIB

typedef struct {
    sf_reactor base;
    struct io_uring ring;
    bool offloads; /* large copies go to the kernel's workers */
} uring_reactor;

static struct io_uring *ring_of(sf_reactor *reactor)
{
    return &SF_CONTAINER(reactor, uring_reactor, base)->ring;
}

static void reap(sf_reactor *reactor)
{
    struct io_uring *ring = ring_of(reactor);
    struct io_uring_cqe *cqe;
    while (io_uring_peek_cqe(ring, &cqe) == 0) {
        sf_op *op = io_uring_cqe_get_data(cqe);
        if (op)
            sf_reactor_complete(reactor, op, cqe->res);
        io_uring_cqe_seen(ring, cqe);
    }
}

static struct io_uring_sqe *next_entry(sf_reactor *reactor)
{
    struct io_uring_sqe *sqe;
    while (!(sqe = io_uring_get_sqe(ring_of(reactor)))) {
        io_uring_submit(ring_of(reactor));
        reap(reactor); /* a full completion queue makes the kernel refuse submissions */
    }
    return sqe;
}

/* If the operation's last copy was large, data is piling up and another core should help. */
static bool should_offload(sf_reactor *reactor, const sf_op *op)
{
    return SF_CONTAINER(reactor, uring_reactor, base)->offloads && !reactor->copies_inline &&
           op->bytes >= SF_INLINE_COPY_BYTES && op->result >= (int)SF_INLINE_COPY_BYTES;
}

static void uring_submit(sf_reactor *reactor, sf_op *op)
{
    struct io_uring_sqe *sqe = next_entry(reactor);
    bool offload = should_offload(reactor, op);
    unsigned bytes = (unsigned)sf_min(
        op->bytes, offload || reactor->copies_inline ? OFFLOADED_COPY_BYTES : SF_INLINE_COPY_BYTES);
    if (op->type == SF_OP_POLL)
        io_uring_prep_poll_add(sqe, op->fd, op->events);
    else if (op->type == SF_OP_RECV)
        io_uring_prep_recv(sqe, op->fd, op->buffer, bytes, 0);
    else
        io_uring_prep_read(sqe, op->fd, op->buffer, bytes, op->offset);
    io_uring_sqe_set_flags(sqe, offload ? IOSQE_ASYNC : 0);
    io_uring_sqe_set_data(sqe, op);
}

static void uring_wait(sf_reactor *reactor, int timeout_ms)
{
    struct io_uring *ring = ring_of(reactor);
    struct io_uring_cqe *cqe;
    struct __kernel_timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000LL};
    io_uring_submit(ring);
    if (timeout_ms != 0)
        io_uring_wait_cqe_timeout(ring, &cqe, timeout_ms < 0 ? NULL : &timeout);
    reap(reactor);
}

static void uring_withdraw(sf_reactor *reactor, sf_op *op)
{
    struct io_uring_sqe *sqe = next_entry(reactor);
    io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, sqe, -1, op, 0, 0);
    io_uring_sqe_set_data(sqe, NULL);
    while (op->pending)
        uring_wait(reactor, -1);
}

static void uring_close(sf_reactor *reactor)
{
    io_uring_queue_exit(ring_of(reactor));
    free(reactor);
}

int sf_reactor_open_uring(sf_reactor **out, sf_failure *failure)
{
    uring_reactor *reactor = calloc(1, sizeof *reactor);
    if (!reactor)
        return sf_fail_memory(failure);
    struct io_uring_params params = {0};
    int rc = io_uring_queue_init_params(QUEUE_ENTRIES, &reactor->ring, &params);
    /* This needs Linux 5.11. On older kernels, liburing emulates time-outs with extra entries. */
    if (rc == 0 && !(params.features & IORING_FEAT_EXT_ARG)) {
        io_uring_queue_exit(&reactor->ring);
        rc = -ENOSYS;
    }
    if (rc < 0) {
        free(reactor);
        return sf_fail_errno(failure, -rc, "set up io_uring, which SHARDFEED_IO asks for");
    }
    /* The first limit is for files, whose workers wait for the disk, and stays as it is. */
    unsigned limits[2] = {0, (unsigned)sf_min(sf_usable_cpus(), MAX_COPIERS)};
    reactor->offloads =
        limits[1] > 1 && io_uring_register_iowq_max_workers(&reactor->ring, limits) == 0;
    reactor->base = (sf_reactor){
        .kind = SF_REACTOR_URING,
        .submit = uring_submit,
        .withdraw = uring_withdraw,
        .wait = uring_wait,
        .close = uring_close,
    };
    *out = &reactor->base;
    return 0;
}
