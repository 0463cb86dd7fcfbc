/* The server's listing jobs, and the clients that wait for them. Ranks that ask the same question
 * at about the same time share one job. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LISTING_SERVICE_H
#define SF_RUNTIME_SERVER_LISTING_SERVICE_H

#include "runtime/server/listing_job.h"

/** A client that waits for an answer. The caller sets `fd` and `served`, and zeroes `link`. */
typedef struct sf_waiter {
    int fd;
    void (*served)(struct sf_waiter *waiter); /* its answer or a refusal has been sent */
    sf_link link;
} sf_waiter;

/** Add the waiter to a matching job in the list `listing_jobs`, or start one. A client that leaves
 * early must call sf_link_remove() on its waiter's link. Returns 0 or a negative cause. */
int sf_listing_service_ask(sf_link *listing_jobs, sf_pool *pool, sf_waiter *waiter,
                           sf_message_type type, const sf_open_request *open, sf_failure *failure);
/** Cancel and free all jobs. No client may be waiting. */
void sf_listing_service_close(sf_link *listing_jobs);

/** Send `result` in a memfd, or send a refusal if the failure's cause is not 0. */
void sf_listing_service_send(int client_fd, const char *result, size_t bytes,
                             const sf_failure *failure);

#endif
