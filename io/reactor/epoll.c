/* The reactor's backend for epoll. epoll cannot wait for files, so a few threads read them. */
#include "io/reactor/backend.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

enum {
    READERS = 8,
    EVENTS_PER_WAIT = 64
};

typedef struct {
    sf_reactor base;
    int epoll_fd;
    int finished_fd; /* readers signal here */
    pthread_t readers[READERS];
    unsigned reader_count;

    pthread_mutex_t lock; /* guards the rest, and the links of reads until they are collected */
    pthread_cond_t work_arrived, work_finished;
    sf_link waiting, finished;
    bool closing;
} epoll_reactor;

static epoll_reactor *self(sf_reactor *reactor)
{
    return SF_CONTAINER(reactor, epoll_reactor, base);
}

static void *read_files(void *argument)
{
    epoll_reactor *reactor = argument;
    pthread_mutex_lock(&reactor->lock);
    while (!reactor->closing) {
        sf_link *link = sf_list_pop(&reactor->waiting);
        if (!link) {
            pthread_cond_wait(&reactor->work_arrived, &reactor->lock);
            continue;
        }
        pthread_mutex_unlock(&reactor->lock);
        sf_op *op = SF_CONTAINER(link, sf_op, link);
        ssize_t bytes = pread(op->fd, op->buffer, op->bytes, (off_t)op->offset);
        op->result = bytes < 0 ? -errno : (int)bytes;
        pthread_mutex_lock(&reactor->lock);
        sf_list_append(&reactor->finished, link);
        pthread_cond_signal(&reactor->work_finished);
        eventfd_write(reactor->finished_fd, 1);
    }
    pthread_mutex_unlock(&reactor->lock);
    return NULL;
}

static void submit_read(epoll_reactor *reactor, sf_op *op)
{
    if (reactor->reader_count < READERS &&
        pthread_create(&reactor->readers[reactor->reader_count], NULL, read_files, reactor) == 0)
        reactor->reader_count++;
    if (reactor->reader_count == 0) {
        sf_reactor_complete(&reactor->base, op, -ENOMEM);
        return;
    }
    pthread_mutex_lock(&reactor->lock);
    sf_list_append(&reactor->waiting, &op->link);
    pthread_cond_signal(&reactor->work_arrived);
    pthread_mutex_unlock(&reactor->lock);
}

static void collect_reads(epoll_reactor *reactor)
{
    eventfd_t count;
    eventfd_read(reactor->finished_fd, &count);
    pthread_mutex_lock(&reactor->lock);
    for (sf_link *link; (link = sf_list_pop(&reactor->finished));) {
        sf_op *op = SF_CONTAINER(link, sf_op, link);
        sf_reactor_complete(&reactor->base, op, op->result);
    }
    pthread_mutex_unlock(&reactor->lock);
}

static void epoll_submit(sf_reactor *base, sf_op *op)
{
    if (op->type == SF_OP_READ) {
        submit_read(self(base), op);
        return;
    }
    /* epoll and poll use the same event bits. */
    struct epoll_event event = {
        .events = (op->type == SF_OP_POLL ? op->events : EPOLLIN) | EPOLLONESHOT,
        .data.ptr = op,
    };
    int fd = self(base)->epoll_fd;
    if (epoll_ctl(fd, EPOLL_CTL_MOD, op->fd, &event) < 0 &&
        (errno != ENOENT || epoll_ctl(fd, EPOLL_CTL_ADD, op->fd, &event) < 0))
        sf_reactor_complete(base, op, -errno);
}

static void epoll_withdraw(sf_reactor *base, sf_op *op)
{
    epoll_reactor *reactor = self(base);
    if (op->type != SF_OP_READ) {
        epoll_ctl(reactor->epoll_fd, EPOLL_CTL_DEL, op->fd, NULL);
        return;
    }
    pthread_mutex_lock(&reactor->lock);
    while (!sf_link_listed(&op->link)) /* a reader thread is using it */
        pthread_cond_wait(&reactor->work_finished, &reactor->lock);
    sf_link_remove(&op->link);
    pthread_mutex_unlock(&reactor->lock);
}

static void receive(sf_reactor *base, sf_op *op)
{
    ssize_t bytes = recv(op->fd, op->buffer, sf_min(op->bytes, SF_INLINE_COPY_BYTES), MSG_DONTWAIT);
    if (bytes < 0 && (errno == EAGAIN || errno == EINTR))
        epoll_submit(base, op);
    else
        sf_reactor_complete(base, op, bytes < 0 ? -errno : (int)bytes);
}

static void epoll_wait_for(sf_reactor *base, int timeout_ms)
{
    struct epoll_event events[EVENTS_PER_WAIT];
    int count = epoll_wait(self(base)->epoll_fd, events, EVENTS_PER_WAIT, timeout_ms);
    for (int i = 0; i < count; i++) {
        sf_op *op = events[i].data.ptr;
        if (!op)
            collect_reads(self(base));
        else if (op->type == SF_OP_RECV)
            receive(base, op);
        else
            sf_reactor_complete(base, op, (int)events[i].events);
    }
}

static void epoll_close(sf_reactor *base)
{
    epoll_reactor *reactor = self(base);
    pthread_mutex_lock(&reactor->lock);
    reactor->closing = true;
    pthread_cond_broadcast(&reactor->work_arrived);
    pthread_mutex_unlock(&reactor->lock);
    for (unsigned i = 0; i < reactor->reader_count; i++)
        pthread_join(reactor->readers[i], NULL);
    sf_fd_close(&reactor->finished_fd);
    sf_fd_close(&reactor->epoll_fd);
    free(reactor);
}

int sf_reactor_open_epoll(sf_reactor **out, sf_failure *failure)
{
    epoll_reactor *reactor = malloc(sizeof *reactor);
    if (!reactor)
        return sf_fail_memory(failure);
    *reactor = (epoll_reactor){
        .base = {.kind = SF_REACTOR_EPOLL,
                 .submit = epoll_submit,
                 .withdraw = epoll_withdraw,
                 .wait = epoll_wait_for,
                 .close = epoll_close},
        .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
        .finished_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .work_arrived = PTHREAD_COND_INITIALIZER,
        .work_finished = PTHREAD_COND_INITIALIZER,
    };
    sf_list_init(&reactor->waiting);
    sf_list_init(&reactor->finished);
    struct epoll_event event = {.events = EPOLLIN};
    if (reactor->epoll_fd < 0 || reactor->finished_fd < 0 ||
        epoll_ctl(reactor->epoll_fd, EPOLL_CTL_ADD, reactor->finished_fd, &event) < 0) {
        int rc = sf_fail_errno(failure, errno, "set up epoll");
        epoll_close(&reactor->base);
        return rc;
    }
    *out = &reactor->base;
    return 0;
}
