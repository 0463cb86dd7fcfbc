#include "io/reactor/inbox.h"

#include <poll.h>
#include <sys/eventfd.h>

/* Items are taken one at a time, since a callback may take the others out. */
void sf_inbox_deliver(sf_inbox *inbox)
{
    for (;;) {
        pthread_mutex_lock(inbox->lock);
        sf_link *item = sf_list_pop(&inbox->items);
        pthread_mutex_unlock(inbox->lock);
        if (!item)
            return;
        inbox->deliver(item);
    }
}

static void on_doorbell(sf_op *op, int result)
{
    (void)result;
    sf_inbox *inbox = SF_CONTAINER(op, sf_inbox, doorbell_op);
    eventfd_t rings;
    eventfd_read(inbox->doorbell_fd, &rings);
    sf_reactor_poll(inbox->reactor, op, inbox->doorbell_fd, POLLIN);
    sf_inbox_deliver(inbox);
}

bool sf_inbox_open(sf_inbox *inbox, sf_reactor *reactor, pthread_mutex_t *lock,
                   void (*deliver)(sf_link *item))
{
    *inbox = (sf_inbox){.reactor = reactor,
                        .deliver = deliver,
                        .doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                        .doorbell_op.done = on_doorbell};
    inbox->lock = lock;
    sf_list_init(&inbox->items);
    if (inbox->doorbell_fd >= 0)
        sf_reactor_poll(reactor, &inbox->doorbell_op, inbox->doorbell_fd, POLLIN);
    return inbox->doorbell_fd >= 0;
}

void sf_inbox_close(sf_inbox *inbox)
{
    sf_reactor_cancel(inbox->reactor, &inbox->doorbell_op);
    sf_fd_close(&inbox->doorbell_fd);
}

void sf_inbox_post(sf_inbox *inbox, sf_link *item)
{
    if (sf_list_empty(&inbox->items))
        eventfd_write(inbox->doorbell_fd, 1);
    sf_list_append(&inbox->items, item);
}
