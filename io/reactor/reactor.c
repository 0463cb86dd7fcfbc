#include "io/reactor/reactor.h"

#include "io/reactor/backend.h"

#include <assert.h>
#include <limits.h>

int sf_reactor_open(sf_reactor_kind kind, sf_reactor **out, sf_failure *failure)
{
    int rc = kind == SF_REACTOR_EPOLL ? -1 : sf_reactor_open_uring(out, failure);
    if (rc < 0 && kind != SF_REACTOR_URING)
        rc = sf_reactor_open_epoll(out, failure);
    if (rc < 0)
        return rc;
    sf_list_init(&(*out)->completed);
    sf_list_init(&(*out)->timers);
    (*out)->now_ms = sf_now_ms();
    return 0;
}

void sf_reactor_close(sf_reactor *reactor)
{
    if (reactor)
        reactor->close(reactor);
}

sf_reactor_kind sf_reactor_kind_of(const sf_reactor *reactor)
{
    return reactor->kind;
}

void sf_reactor_copy_inline(sf_reactor *reactor)
{
    reactor->copies_inline = true;
}

uint64_t sf_reactor_now_ms(const sf_reactor *reactor)
{
    return reactor->now_ms;
}

static void submit(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes)
{
    assert(!op->pending && !sf_link_listed(&op->link));
    op->pending = true;
    op->fd = fd;
    op->buffer = buffer;
    op->bytes = (uint32_t)sf_min(bytes, SF_GIB);
    reactor->submit(reactor, op);
}

void sf_reactor_poll(sf_reactor *reactor, sf_op *op, int fd, uint32_t events)
{
    op->type = SF_OP_POLL;
    op->events = events;
    submit(reactor, op, fd, NULL, 0);
}

void sf_reactor_recv(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes)
{
    op->type = SF_OP_RECV;
    submit(reactor, op, fd, buffer, bytes);
}

void sf_reactor_read(sf_reactor *reactor, sf_op *op, int fd, void *buffer, uint64_t bytes,
                     uint64_t offset)
{
    op->type = SF_OP_READ;
    op->offset = offset;
    submit(reactor, op, fd, buffer, bytes);
}

void sf_reactor_cancel(sf_reactor *reactor, sf_op *op)
{
    if (op->pending)
        reactor->withdraw(reactor, op);
    op->pending = false;
    sf_link_remove(&op->link);
}

static sf_timer *timer_of(sf_link *link)
{
    return SF_CONTAINER(link, sf_timer, link);
}

void sf_timer_start(sf_reactor *reactor, sf_timer *timer, uint64_t due_ms)
{
    sf_timer_stop(timer);
    timer->due_ms = due_ms;
    sf_link *previous = &reactor->timers;
    while (previous->next != &reactor->timers && timer_of(previous->next)->due_ms <= due_ms)
        previous = previous->next;
    sf_link_insert_after(previous, &timer->link);
}

static int timeout_ms(const sf_reactor *reactor)
{
    if (!sf_list_empty(&reactor->completed))
        return 0;
    if (sf_list_empty(&reactor->timers))
        return -1;
    uint64_t due_ms = timer_of(reactor->timers.next)->due_ms;
    uint64_t now_ms = sf_now_ms();
    return due_ms > now_ms ? (int)sf_min(due_ms - now_ms, INT_MAX) : 0;
}

void sf_reactor_run_once(sf_reactor *reactor)
{
    /* Timers that keep setting each other must not starve I/O. */
    enum {
        MAX_TIMERS_PER_RUN = 256
    };

    reactor->wait(reactor, timeout_ms(reactor));
    reactor->now_ms = sf_now_ms();
    for (sf_link *link; (link = sf_list_pop(&reactor->completed));) {
        sf_op *op = SF_CONTAINER(link, sf_op, link);
        op->done(op, op->result);
    }
    for (int i = 0; i < MAX_TIMERS_PER_RUN && !sf_list_empty(&reactor->timers); i++) {
        if (timer_of(reactor->timers.next)->due_ms > reactor->now_ms)
            break;
        sf_timer *timer = timer_of(sf_list_pop(&reactor->timers));
        timer->fire(timer);
    }
}
