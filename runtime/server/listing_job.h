/* The answer to a LIST or FETCH message. Ranks that ask the same at about the same time share one.
 */
#ifndef SF_RUNTIME_SERVER_LISTING_JOB_H
#define SF_RUNTIME_SERVER_LISTING_JOB_H

#include "io/cloud/lister.h"
#include "io/requests/fetch.h"
#include "runtime/ipc/protocol.h"

typedef struct sf_listing_job {
    sf_link link; /* in the server's list, while others may join */
    sf_message_type type;
    sf_open_request open;
    sf_waker ended;

    bool has_ended;
    sf_failure failure; /* if its cause is not 0 */
    char *result;       /* from malloc */
    size_t bytes;

    sf_tenant tenant, anonymous;
    sf_access anonymous_access;
    sf_lister *lister;
    sf_fetch fetch;
} sf_listing_job;

/** Copies `open`. It must not be moved afterwards; close it in any case. */
int sf_listing_job_start(sf_listing_job *listing_job, sf_message_type type,
                         const sf_open_request *open, sf_pool *pool, sf_waker ended,
                         sf_failure *failure);
void sf_listing_job_close(sf_listing_job *listing_job);

#endif
