/* What a channel's two threads share: the reactor's, in exchange.c, and its own, in courier.c. The
 * lock guards all of it, and is never held while a carrier or a callback runs. */
#ifndef SF_RUNTIME_SERVER_EXCHANGE_MAILBOX_H
#define SF_RUNTIME_SERVER_EXCHANGE_MAILBOX_H

#include "io/base/failure.h"
#include "runtime/server/exchange/bundle.h"

#include <pthread.h>

#define SF_MAILBOX_MAX_QUEUE_BYTES (8 * SF_MIB)

enum {
    SF_MAILBOX_MAX_RELAYS = 16
};

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_news; /* for the courier */
    int doorbell_fd;         /* an eventfd, with which the courier wakes the reactor */
    unsigned holders;

    /* The reactor's thread sets these. */
    uint64_t key;
    uint32_t machines;
    char *folder;                         /* or NULL, to use the store */
    int relay_fds[SF_MAILBOX_MAX_RELAYS]; /* that the courier has yet to take over */
    size_t relay_count;
    bool must_reopen;      /* The offers have changed. */
    bool must_drop_relays; /* that the courier has taken over */
    bool must_retry;       /* If there is no carrier, another attempt should not wait. */
    bool is_awaited, is_closing;
    sf_part_buffer outgoing;

    /* The courier sets these. */
    sf_channel_state state;
    bool has_changed; /* since the reactor's thread last looked */
    sf_failure
        failure; /* the first time that the folder could not be used, if its cause is not 0 */
    sf_part_buffer incoming;
} sf_mailbox;

/** Returns a mailbox with one holder, or NULL if the system refuses. */
sf_mailbox *sf_mailbox_open(void);
/** Drop one holder, without the lock. The last one frees the mailbox. */
void sf_mailbox_release(sf_mailbox *mailbox);

#endif
