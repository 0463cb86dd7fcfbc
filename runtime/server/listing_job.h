/* The answer to a LIST or FETCH message. Ranks that ask the same at about the same time share one.
 */
#ifndef SF_RUNTIME_SERVER_LISTING_JOB_H
#define SF_RUNTIME_SERVER_LISTING_JOB_H

#include "io/cloud/lister.h"
#include "io/requests/fetch.h"
#include "runtime/ipc/protocol.h"

typedef struct sf_inquiry {
    sf_link link; /* in the server's list, while others may join */
    sf_message_type type;
    sf_open open;
    sf_waker ended;

    bool has_ended;
    sf_failure failure; /* if its cause is not 0 */
    char *finding;      /* from malloc */
    size_t bytes;

    sf_tenant tenant, stranger;
    sf_access stranger_access;
    sf_lister *lister;
    sf_fetch fetch;
} sf_inquiry;

/** Copies `open`. It must not be moved afterwards; close it in any case. */
int sf_inquiry_start(sf_inquiry *inquiry, sf_message_type type, const sf_open *open, sf_pool *pool,
                     sf_waker ended, sf_failure *failure);
void sf_inquiry_close(sf_inquiry *inquiry);

#endif
