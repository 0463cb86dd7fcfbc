/* The client's side of a feed. It holds the position, so if the server dies it starts another and
 * goes on. One thread at a time. */
#ifndef SF_RUNTIME_CLIENT_CLIENT_H
#define SF_RUNTIME_CLIENT_CLIENT_H

#include "runtime/client/connection.h"
#include "runtime/client/history.h"

typedef struct {
    sf_open_request open;
    sf_endpoint endpoint;
    char *program;

    sf_connection *connection; /* NULL after a failure, until it is needed again */
    uint64_t generation;
    bool started; /* the server knows the place */
    bool loss_unreported;
    bool discovered, counted;
    uint64_t epoch_samples;
    sf_dataset_identity identity; /* of the shards that batches and states are about */
    bool failed;                  /* since the latest batch */
    uint32_t servers_lost;        /* since the latest batch */
    uint64_t waiting_since_ms;    /* for the next batch; or 0 */
    bool has_asked_again;

    sf_resume_point *place; /* after the batches handed over */
    sf_history history;
    bool epoch_ended;         /* and the caller has yet to hear of it */
    uint64_t skipped;         /* in those batches, as in sf_slot */
    sf_wait_stats wait_stats; /* the caller's to keep, except for the waits in here */
} sf_client;

/** A borrowed batch. */
typedef struct {
    sf_connection *connection;
    uint64_t sequence, generation;
    uint64_t epoch, position, samples; /* where its global batch starts, and that one's size */
    const sf_descriptor *descriptors;  /* in the ring */
    uint32_t count;
} sf_borrowed;

static inline sf_slot *sf_borrowed_slot(const sf_borrowed *batch)
{
    return sf_ring_slot(&batch->connection->ring, batch->sequence);
}

/** Fill in what the slot says of a batch that has its sequence and position. */
static inline void sf_borrowed_read_slot(sf_borrowed *batch)
{
    sf_slot *slot = sf_borrowed_slot(batch);
    batch->descriptors = sf_slot_descriptors(slot);
    batch->count = (uint32_t)sf_min(slot->count, batch->connection->ring.batch_size);
    batch->samples = slot->end_position - sf_min(batch->position, slot->end_position);
}

/** Connect. Takes over `open`, on failure too, and copies `program`. */
int sf_client_open(sf_client *client, sf_open_request *open, const char *program,
                   sf_failure *failure);
void sf_client_close(sf_client *client);
/** Leave the server, until a call needs it again. Borrowed batches stay valid. */
void sf_client_disconnect(sf_client *client);
/** Stay connected, but have the server read no further until the next batch is asked for. */
void sf_client_stop(sf_client *client);

enum {
    SF_CLIENT_END = 1,
    SF_CLIENT_TIMEOUT,
    SF_CLIENT_UNCOUNTABLE, /* with the reason in the failure */
};

/** Returns 0 with a batch, SF_CLIENT_END, SF_CLIENT_TIMEOUT or a negative cause. After a failure
 * the place is unchanged, and the next call tries again from it. */
int sf_client_borrow(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch,
                     sf_failure *failure);
void sf_borrowed_release(sf_borrowed *batch);

/** The same without moving the place. After a result of 0, call one of the next three functions
 * before any other that moves or disconnects the client. */
int sf_client_claim(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch,
                    sf_failure *failure);
/** Move past the batch, which is now borrowed. */
void sf_client_advance(sf_client *client, const sf_borrowed *batch);
/** Make the batch the next one again. */
void sf_client_put_back(sf_client *client, const sf_borrowed *batch);
/** Release the batch, since `failure` makes it useless. Returns the failure's cause. */
int sf_client_reject(sf_client *client, sf_borrowed *batch, sf_failure *failure);

/** Whether the next batch is there. The server does not take this for a client that waits, which
 * it would serve at any cost, or fail for lack of memory. */
bool sf_client_has_batch(sf_client *client);

/** Make sure of client->findings. Returns 0, SF_CLIENT_TIMEOUT or a negative cause. */
int sf_client_discovery(sf_client *client, uint32_t timeout_ms, sf_failure *failure);

/** Make sure of client->epoch_samples. Returns likewise, or SF_CLIENT_UNCOUNTABLE. */
int sf_client_count(sf_client *client, uint32_t timeout_ms, sf_failure *failure);

/** Moving to the current place keeps all that was read ahead. */
int sf_client_seek(sf_client *client, uint64_t epoch, uint64_t position, sf_failure *failure);

/** The same with a copy of `place`. */
void sf_client_go(sf_client *client, const sf_resume_point *place);
/** Move past `samples` that are delivered to all ranks from the start of `epoch` on, into later
 * epochs too. Returns as sf_client_discovery() does, since it may have to count an epoch first. */
int sf_client_seek_count(sf_client *client, uint64_t epoch, uint64_t samples, uint32_t timeout_ms,
                         sf_failure *failure);

/** As sf_wait_stats_switch() and sf_wait_stats_hand_over(), and show it to the server. */
void sf_client_note_activity(sf_client *client, sf_activity activity);
void sf_client_note_batch(sf_client *client, uint64_t samples, uint64_t epoch, uint64_t position);

/** The next warning not taken yet, or NULL. */
const char *sf_client_warning(sf_client *client);

/** Whether client->connection is set, and is not the parent's of a forked child. */
bool sf_client_is_connected(const sf_client *client);
/** Make sure of that. */
int sf_client_connect(sf_client *client, sf_failure *failure);

#endif
