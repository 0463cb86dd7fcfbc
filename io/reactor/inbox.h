/* A list through which other threads hand items to a reactor's thread. */
#ifndef SF_IO_REACTOR_INBOX_H
#define SF_IO_REACTOR_INBOX_H

#include "io/reactor/reactor.h"

#include <pthread.h>

typedef struct sf_inbox {
    sf_reactor *reactor;
    pthread_mutex_t *lock; /* the owner's; whoever holds it may also take an item out again */
    /** Runs from the reactor, without the lock, for an item that has left the list. */
    void (*deliver)(sf_link *item);
    sf_link items;
    int doorbell_fd;
    sf_op doorbell_op;
} sf_inbox;

/** Returns false with errno set. The inbox must not move until it is closed. */
bool sf_inbox_open(sf_inbox *inbox, sf_reactor *reactor, pthread_mutex_t *lock,
                   void (*deliver)(sf_link *item));
void sf_inbox_close(sf_inbox *inbox);

/** Any thread may call this, with the lock held. */
void sf_inbox_post(sf_inbox *inbox, sf_link *item);
/** Deliver what has been posted, without waiting for the reactor. */
void sf_inbox_deliver(sf_inbox *inbox);

#endif
