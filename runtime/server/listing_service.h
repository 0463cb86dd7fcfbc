/* The server's inquiries, and the clients that wait for them. */
#ifndef SF_RUNTIME_SERVER_LISTING_SERVICE_H
#define SF_RUNTIME_SERVER_LISTING_SERVICE_H

#include "runtime/server/listing_job.h"

/** A client that has asked. Zero it and set the first two. */
typedef struct sf_asker {
    int fd;
    void (*served)(struct sf_asker *asker); /* its finding or a refusal has been sent */
    sf_link link;
} sf_asker;

/** `inquiries` is a list. A client that leaves takes its link out of the list that it is in. */
int sf_desk_ask(sf_link *inquiries, sf_pool *pool, sf_asker *asker, sf_message_type type,
                const sf_open *open, sf_failure *failure);
/** No client may be waiting. */
void sf_desk_close(sf_link *inquiries);

/** Answer with the finding, or with the failure if its cause is not 0. */
void sf_desk_send(int client_fd, const char *finding, size_t bytes, const sf_failure *failure);

#endif
