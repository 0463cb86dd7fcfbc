/* Produces the answer to one LIST or FETCH message: the matches of some URLs, or the contents of
 * a list or a README. It runs on the thread of the pool's reactor. */
#ifndef SF_RUNTIME_SERVER_LISTING_JOB_H
#define SF_RUNTIME_SERVER_LISTING_JOB_H

#include "io/cloud/lister.h"
#include "io/requests/fetch.h"
#include "runtime/ipc/protocol.h"

typedef struct sf_listing_job {
    sf_link link; /* in the server's list, while other clients may join */
    sf_message_type type;
    sf_open_request open;
    sf_waker ended;

    bool has_ended;
    sf_failure failure; /* the job has failed if its cause is not 0 */
    char *result;       /* freed with the job, unless the caller takes it and leaves NULL */
    size_t bytes;

    sf_tenant tenant, anonymous;
    sf_access anonymous_access;
    sf_lister *lister;
    sf_fetch fetch;
} sf_listing_job;

/** Start a job, which copies `open` and calls `ended` when it is done. The job must not be moved
 * afterwards. Returns 0 or a negative cause; close the job in either case. */
int sf_listing_job_start(sf_listing_job *listing_job, sf_message_type type,
                         const sf_open_request *open, sf_pool *pool, sf_waker ended,
                         sf_failure *failure);
void sf_listing_job_close(sf_listing_job *listing_job);

#endif
