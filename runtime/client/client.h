/* The client's side of a feed: it takes batches from the ring, and keeps the resume point. Since
 * the server holds nothing that cannot be read again, a client whose server dies starts another and
 * continues from that point.
 *
 * One thread at a time may use a client. Calls with a timeout_ms return early if a signal is
 * handled. */
#ifndef SF_RUNTIME_CLIENT_CLIENT_H
#define SF_RUNTIME_CLIENT_CLIENT_H

#include "runtime/client/connection.h"
#include "runtime/client/history.h"

typedef struct {
    sf_open_request open;
    sf_endpoint endpoint;
    char *program;

    sf_connection *connection; /* NULL after a failure, until it is needed again */
    uint64_t generation;       /* of the latest START message */
    bool started;              /* The server has been sent the current resume point. */
    bool loss_unreported;      /* A server has died, and the caller has yet to be warned. */
    bool discovered, counted;
    uint64_t epoch_samples;
    sf_dataset_identity identity; /* of the shards that batches and states are about */
    bool failed;                  /* since the latest batch */
    uint32_t servers_lost;        /* since the latest batch */
    uint64_t waiting_since_ms;    /* for the next batch, or 0 */
    bool has_asked_again;         /* for that batch, after a report of an outage */

    sf_start *reads; /* of a feed of tokens: the latest question, which its reads follow */

    sf_resume_point *point; /* after the batches handed over */
    sf_history history;
    bool epoch_ended;         /* The next call returns SF_CLIENT_END. */
    uint64_t skipped;         /* samples, summed over the slots so far */
    sf_wait_stats wait_stats; /* The client records its own waits, and the caller the rest. */
} sf_client;

/** A batch that is borrowed from the ring. It holds its connection, so its samples' bytes stay
 * valid until sf_borrowed_release(), even if the client is closed or the server dies. */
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

/** Connect, and start `program` as the server if none answers. It takes over `open`, and copies
 * `program`. Returns 0, or a negative cause with nothing left to close. */
int sf_client_open(sf_client *client, sf_open_request *open, const char *program,
                   sf_failure *failure);
void sf_client_close(sf_client *client);
/** Close the connection. The next call that needs the server opens another. */
void sf_client_disconnect(sf_client *client);
/** Stay connected, but have the server read no further until the next batch is asked for. */
void sf_client_stop(sf_client *client);

enum {
    SF_CLIENT_END = 1,
    SF_CLIENT_TIMEOUT,
    SF_CLIENT_UNCOUNTABLE, /* with the reason in the failure */
};

/** Borrow the next batch, and move past it. Returns 0, SF_CLIENT_END once after an epoch's last
 * batch, SF_CLIENT_TIMEOUT or a negative cause. After a failure the client has not moved, and the
 * next call tries again. */
int sf_client_borrow(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch,
                     sf_failure *failure);
void sf_borrowed_release(sf_borrowed *batch);

/** As sf_client_borrow(), but the client does not move yet. After a result of 0, call one of the
 * next three functions before any other that moves or disconnects the client. */
int sf_client_claim(sf_client *client, uint32_t timeout_ms, sf_borrowed *batch,
                    sf_failure *failure);
/** Move past the batch, which is now borrowed. */
void sf_client_advance(sf_client *client, const sf_borrowed *batch);
/** Make the batch the next one again. */
void sf_client_put_back(sf_client *client, const sf_borrowed *batch);
/** Release the batch, since `failure` makes it useless. Returns the failure's cause. */
int sf_client_reject(sf_client *client, sf_borrowed *batch, sf_failure *failure);

/** For a feed of tokens: ask for the reads of lane_read.h, in place of any that are unanswered.
 * sf_client_claim() then gives the answer. Returns 0 or a negative cause. */
int sf_client_ask(sf_client *client, const sf_lane_read *reads, uint32_t count,
                  sf_failure *failure);

/** Whether the next batch is ready. Unlike a borrow with a time-out of 0, this does not tell the
 * server that the client is starved. The server evicts read-ahead for a starved client, and fails
 * it if memory is short even then. */
bool sf_client_has_batch(sf_client *client);

/** Wait until client->identity is known. Returns 0, SF_CLIENT_TIMEOUT or a negative cause. */
int sf_client_discover(sf_client *client, uint32_t timeout_ms, sf_failure *failure);

/** Wait until client->epoch_samples is known, for which the server may have to make an index.
 * Returns 0, SF_CLIENT_TIMEOUT, SF_CLIENT_UNCOUNTABLE or a negative cause. */
int sf_client_count(sf_client *client, uint32_t timeout_ms, sf_failure *failure);

/** Move to a position without waiting. If the client is there already, what was read ahead is kept.
 * Returns 0, or SF_CAUSE_SETTING if the position is out of range. */
int sf_client_seek(sf_client *client, uint64_t epoch, uint64_t position, sf_failure *failure);

/** Move to a resume point, which is copied. */
void sf_client_go(sf_client *client, const sf_resume_point *point);
/** Move past `samples`, counted over all ranks from the start of `epoch`, and on into later epochs.
 * It may have to count an epoch first. Returns 0, SF_CLIENT_TIMEOUT or a negative cause. */
int sf_client_seek_count(sf_client *client, uint64_t epoch, uint64_t samples, uint32_t timeout_ms,
                         sf_failure *failure);

/** These update client->wait_stats, as sf_wait_stats_switch() and sf_wait_stats_hand_over() do, and
 * copy it to the ring for `shardfeed stats`. */
void sf_client_note_activity(sf_client *client, sf_activity activity);
void sf_client_note_batch(sf_client *client, uint64_t samples, uint64_t epoch, uint64_t position);

/** The next warning, or NULL. It is valid until the next call on the client. */
const char *sf_client_warning(sf_client *client);

/** Whether this process has a connection. A forked child must not use its parent's. */
bool sf_client_is_connected(const sf_client *client);
/** Connect unless this process is connected. Returns 0 or a negative cause. */
int sf_client_connect(sf_client *client, sf_failure *failure);

#endif
