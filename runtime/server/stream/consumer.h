/* The server's side of one consumer: its place in the order, and that rank's batches. */
#ifndef SF_RUNTIME_SERVER_STREAM_CONSUMER_H
#define SF_RUNTIME_SERVER_STREAM_CONSUMER_H

#include "runtime/server/stream/batch_queue.h"
#include "runtime/server/stream/lanes.h"
#include "runtime/server/stream/sent_warnings.h"
#include "runtime/server/stream/stream.h"

typedef struct sf_consumer {
    sf_link link;
    sf_stream *stream;
    sf_feed_spec spec;
    uint32_t id; /* this and the pid, which may be 0, are only shown */
    pid_t client_pid;
    sf_batch_queue batch_queue;
    sf_start *start; /* asked for, and not yet acted on */
    uint64_t generation;
    sf_failure failure; /* to be queued, if its cause is not 0 */
    bool count_asked;
    bool started_at_cursors;

    sf_peer peer;
    sf_batch_demand demand;
    sf_sent_warnings warnings;

    /* Where the next batch starts. */
    bool running;
    sf_lanes **lanes;     /* by part; NULL for one that has no windows */
    sf_lanes *next_lanes; /* the next epoch's, where lanes end, once read-ahead gets there */
    uint64_t epoch;
    uint64_t position; /* from the start of the epoch, or with an epoch_size from that of epoch 0 */
    bool is_seeking;   /* the lanes have yet to reach the position that the feed started at */
    sf_slicer slicer;  /* where lanes end */
    sf_mixer mixer;    /* elsewhere */
    sf_sample_ref *refs;

    /* A feed that starts in mid-stream reads one window a lane, and what its first batch needs,
     * until the client waits for another batch. The first one then comes as soon as it can. */
    enum {
        SF_STARTUP_DONE,
        SF_STARTUP_FIRST_BATCH,
        SF_STARTUP_PAUSED
    } startup;
} sf_consumer;

/** Join a stream. The ring and the stream must outlive the feed. Returns NULL if memory is short.
 */
sf_consumer *sf_consumer_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring);
void sf_consumer_close(sf_consumer *consumer);

/** Continue from another place. Takes over `start`, which is from malloc, with its marks. */
void sf_consumer_start(sf_consumer *consumer, sf_start *start);

/** The consumer's first step in a pump: free the released batches, answer the client's questions,
 * and act on a start. Returns whether it has just started at a new position. */
bool sf_consumer_refresh(sf_consumer *consumer);
/** The consumer's last step in a pump: tell the client after which release to wake the server. */
void sf_consumer_arm_doorbell(sf_consumer *consumer);

/** Whether the client should be sent this warning now. Returns true at most once for each kind. */
bool sf_consumer_needs_warning(sf_consumer *consumer, sf_warning warning);

/** Whether the feed walks one weave whose lanes end at their own times. */
static inline bool sf_consumer_weaves(const sf_consumer *consumer)
{
    return !consumer->stream->open.stream.order.epoch_size && !consumer->stream->sources->by_sample;
}

static inline uint64_t sf_consumer_epoch_start(const sf_consumer *consumer)
{
    return consumer->epoch * consumer->stream->open.stream.order.epoch_size;
}

/** Plan and read no more, until the next start. */
void sf_consumer_stop(sf_consumer *consumer);
/** End the feed with this failure, after the batches that are already queued. */
void sf_consumer_fail(sf_consumer *consumer, const sf_failure *failure);
void sf_consumer_fail_for_memory(sf_consumer *consumer);

#endif
