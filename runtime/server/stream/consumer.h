/* A consumer is the server's end of one client's feed: one rank's position in a stream, and the
 * batches on their way to it. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_STREAM_CONSUMER_H
#define SF_RUNTIME_SERVER_STREAM_CONSUMER_H

#include "runtime/server/stream/batch_queue.h"
#include "runtime/server/stream/sent_warnings.h"
#include "runtime/server/stream/sequencer.h"

/** A consumer at first loads only what its first batch needs, so that this batch comes as soon as
 * it can, and a peek costs little. In order 1 that is one window a lane or more, and applies only
 * to a start in mid-stream. */
typedef enum {
    SF_STARTUP_DONE,        /* read-ahead runs in full */
    SF_STARTUP_FIRST_BATCH, /* the first batch is not planned yet */
    SF_STARTUP_PAUSED,      /* it is, and the client has yet to wait for a second */
} sf_startup_phase;

/** What plans a consumer's batches if they are no plain slices of the order; see shaping/. */
typedef struct sf_shaper {
    /** Begin at `start`, which its cursors follow in memory. Returns false if memory is short. */
    bool (*start)(struct sf_shaper *self, const sf_start *start);
    /** Queue the next batch in `slot`. Returns 0, SF_PENDING or a negative cause. */
    int (*plan)(struct sf_shaper *self, sf_slot *slot, sf_failure *failure);
    void (*stop)(struct sf_shaper *self);
    void (*close)(struct sf_shaper *self);
} sf_shaper;

typedef struct sf_consumer {
    sf_link link; /* in the stream's list of consumers */
    sf_stream *stream;
    sf_feed_spec spec;

    /* Set by the session. */
    uint32_t id;       /* only for display */
    pid_t client_pid;  /* only for display; 0 if unknown */
    sf_shaper *shaper; /* or NULL; the consumer closes it */
    bool count_asked;  /* the client waits for the number of samples in an epoch */

    /* Starting and stopping. */
    sf_start *start;     /* the client's latest start message, until a pump acts on it */
    uint64_t generation; /* of that message; each batch carries it */
    bool running;        /* batches are planned and windows are read for it */
    sf_startup_phase startup;
    sf_failure failure; /* waits to be queued, if its cause is not 0 */

    /* Each of these belongs to the module that is named. */
    sf_sequencer sequencer;     /* sequencer.c: what comes next */
    sf_sample_ref *refs;        /* batch_planner.c: the samples of the batch that it is planning */
    sf_batch_queue batch_queue; /* batch_queue.c: the batches that are planned */
    sf_batch_demand demand;     /* admission.c: the memory that they need */
    sf_standing standing;       /* stragglers.c: whether the others wait for this consumer */
    sf_sent_warnings warnings;  /* report/warnings.c: what the client has been told */
} sf_consumer;

/** Join a stream, stopped. `spec` is copied. The ring and the stream must outlive the consumer.
 * Returns NULL if memory is short. */
sf_consumer *sf_consumer_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring);
/** Leave the stream, and release all windows and batches. `consumer` may be NULL. */
void sf_consumer_close(sf_consumer *consumer);

/** Continue from another position, in the next pump. Batches that are not published yet are taken
 * back. The consumer takes over `start`, a block from malloc in which the cursors follow it. */
void sf_consumer_start(sf_consumer *consumer, sf_start *start);

/** Start the consumer's sequencer, of the kind that its stream needs. Returns false if memory is
 * short. */
bool sf_consumer_start_sequencer(sf_consumer *consumer, const sf_start *start);

/** The consumer's first step in a pump: free the released batches, answer the client's questions,
 * and act on a start. Returns whether it has just started at a new position. */
bool sf_consumer_refresh(sf_consumer *consumer);
/** The consumer's last step in a pump: tell the client after which release to wake the server. */
void sf_consumer_arm_doorbell(sf_consumer *consumer);

/** Whether the client should be sent this warning now. Returns true at most once for each kind. */
bool sf_consumer_needs_warning(sf_consumer *consumer, sf_warning warning);

/** Release all windows, and plan no more batches until the next start. */
void sf_consumer_stop(sf_consumer *consumer);
/** Stop, and give the client this failure after the batches that are already queued. */
void sf_consumer_fail(sf_consumer *consumer, const sf_failure *failure);
void sf_consumer_fail_for_memory(sf_consumer *consumer);

#endif
