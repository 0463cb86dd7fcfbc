/* The server's inquiries, and the clients that wait for them. */
#ifndef SF_RUNTIME_SERVER_LISTING_SERVICE_H
#define SF_RUNTIME_SERVER_LISTING_SERVICE_H

#include "runtime/server/listing_job.h"

/** A client that has asked. Zero it and set the first two. */
typedef struct sf_waiter {
    int fd;
    void (*served)(struct sf_waiter *waiter); /* its finding or a refusal has been sent */
    sf_link link;
} sf_waiter;

/** `listing_jobs` is a list. A client that leaves takes its link out of the list that it is in. */
int sf_listing_service_ask(sf_link *listing_jobs, sf_pool *pool, sf_waiter *waiter,
                           sf_message_type type, const sf_open_request *open, sf_failure *failure);
/** No client may be waiting. */
void sf_listing_service_close(sf_link *listing_jobs);

/** Answer with the finding, or with the failure if its cause is not 0. */
void sf_listing_service_send(int client_fd, const char *result, size_t bytes,
                             const sf_failure *failure);

#endif
