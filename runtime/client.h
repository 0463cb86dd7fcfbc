/* The client's side of a feed. It holds the position, so if the server dies it starts another and
 * goes on. One thread at a time. */
#ifndef SF_RUNTIME_CLIENT_H
#define SF_RUNTIME_CLIENT_H

#include "runtime/connection.h"
#include "runtime/unpack.h"

/** A place in the stream, and what is known of the lanes there. */
typedef struct {
    uint64_t epoch, position;
    sf_mark *marks; /* by turn; one of all zeros is the lane's beginning */
} sf_place;

typedef struct {
    sf_open open;
    sf_endpoint endpoint;
    char *program;

    sf_connection *connection; /* NULL after a failure, until it is needed again */
    uint64_t generation;
    bool started; /* the server knows the place */
    bool loss_unreported;
    uint64_t edition;      /* of the shards that batches came from, or 0 */
    bool failed;           /* since the latest batch */
    uint32_t servers_lost; /* since the latest batch */

    sf_place place;       /* after the batches handed over */
    sf_place epoch_place; /* at or before the start of that epoch, where lanes never end */
    bool epoch_ended;     /* and the caller has yet to hear of it */
} sf_client;

/** A borrowed batch. */
typedef struct {
    sf_connection *connection;
    uint64_t sequence;
    sf_unpacked unpacked;
} sf_borrowed;

/** Connect. Takes over `open`, on failure too, and copies `program`. */
int sf_client_open(sf_client *client, sf_open *open, const char *program, sf_failure *failure);
void sf_client_close(sf_client *client);

enum {
    SF_CLIENT_END = 1,
    SF_CLIENT_TIMEOUT
};

/** Returns 0 with a batch, one of the above, or a negative cause. After a failure the place is
 * unchanged, and the next call tries again from it. */
int sf_client_next(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch, sf_failure *failure);
void sf_borrowed_release(sf_borrowed *batch);

/** Moving to the current place keeps all that was read ahead. */
int sf_client_seek(sf_client *client, uint64_t epoch, uint64_t position, sf_failure *failure);

/** The next warning not taken yet, or NULL. */
const char *sf_client_warning(sf_client *client);

/** Make sure that client->connection is set. */
int sf_client_connect(sf_client *client, sf_failure *failure);

#endif
