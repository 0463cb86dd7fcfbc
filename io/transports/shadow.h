/* Runs one transfer on an I/O thread.
 *
 * The thread runs a copy of the transfer, the shadow. It cannot call the owner, so it judges the
 * reply's head by what the owner knew at the start. The owner's own callbacks run later, on the
 * control thread: when the transfer ends, or earlier if the owner polls it or has a sink. If the
 * owner then judges otherwise, none of the bytes count. */
#ifndef SF_IO_TRANSPORTS_SHADOW_H
#define SF_IO_TRANSPORTS_SHADOW_H

#include "io/reactor/inbox.h"
#include "io/transports/transport.h"

/** What the control thread shares with all I/O threads. */
typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t has_aborted;
    sf_inbox news; /* shadows that have ended, are near their end, or have bytes for a sink */
} sf_shadow_hub;

/** An I/O thread, as its shadows see it. */
typedef struct {
    sf_shadow_hub *hub;
    uint32_t transfers; /* only the control thread uses this */

    /* Only the thread itself uses these while it runs. */
    sf_reactor *reactor;
    sf_curl curl;
    sf_http_fast fast;
    uint32_t shadows; /* that are running */

    int doorbell_fd; /* an eventfd, which rings when `orders` gets an item */
    sf_link orders;  /* shadows to start, resume or abort; under the hub's lock */
} sf_shadow_runner;

/** What stands in for the owner's `judge` on the thread. It may change nothing but its arguments.
 */
typedef struct {
    void (*judge)(sf_transfer *shadow, void *knowledge);
    const void *knowledge; /* is copied */
    size_t bytes;
} sf_stand_in_judge;

/** Call this on the control thread. Returns false, having done nothing, if memory is short. */
bool sf_shadow_start(sf_shadow_runner *runner, sf_transfer *transfer, sf_transport transport,
                     sf_stand_in_judge judge);
/** The runner of a transfer that is under way, or NULL if it has no shadow. */
sf_shadow_runner *sf_shadow_runner_of(const sf_transfer *transfer);

/** The control thread's callback for the hub's `news`. */
void sf_shadow_tell(sf_link *news);
/** Carry out all orders. Call this on the runner's thread. */
void sf_shadow_follow_orders(sf_shadow_runner *runner);

#endif
