/* The server's side of one consumer: its place in the order, and that rank's batches. */
#ifndef SF_RUNTIME_SERVER_STREAM_CONSUMER_H
#define SF_RUNTIME_SERVER_STREAM_CONSUMER_H

#include "runtime/server/stream/batch_queue.h"
#include "runtime/server/stream/lanes.h"
#include "runtime/server/stream/stream.h"

typedef struct sf_server_feed {
    sf_link link;
    sf_stream *stream;
    sf_feed_spec spec;
    uint32_t id; /* this and the pid, which may be 0, are only shown */
    pid_t client_pid;
    sf_outbox outbox;
    sf_start *start; /* asked for, and not yet acted on */
    uint64_t generation;
    sf_failure failure; /* to be queued, if its cause is not 0 */
    bool has_started, count_asked;
    unsigned warned; /* these two are for notices.c */
    size_t damages_told;

    /* Where the next batch starts. */
    bool running;
    sf_lanes **lanes;     /* by part; NULL for one that has no windows */
    sf_lanes *next_lanes; /* the next epoch's, where lanes end, once read-ahead gets there */
    uint64_t epoch;
    uint64_t position; /* from the start of the epoch, or with an epoch_size from that of epoch 0 */
    bool arriving;     /* the lanes have yet to reach the position that the feed started at */
    sf_slicer slicer;  /* where lanes end */
    sf_mixer mixer;    /* elsewhere */
    sf_parcel *parcels;

    /* For read-ahead and the budget. */
    /* A feed that starts in mid-stream reads one window a lane, and what its first batch needs,
     * until the client waits for another batch. The first one then comes as soon as it can. */
    enum {
        SF_PACE_FULL,
        SF_PACE_FIRST_BATCH,
        SF_PACE_PAUSED
    } pace;
    uint64_t largest_batch_bytes;
    uint64_t short_since_ms; /* of memory for a batch, or 0 */
    uint64_t active_ms;      /* when the client last released a batch */
    bool straggler;          /* the other feeds no longer wait for it */

} sf_server_feed;

/** Join a stream. The ring and the stream must outlive the feed. Returns NULL if memory is short.
 */
sf_server_feed *sf_server_feed_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring);
void sf_server_feed_close(sf_server_feed *feed);

/** Continue from another place. Takes over `start`, which is from malloc, with its marks. */
void sf_server_feed_start(sf_server_feed *feed, sf_start *start);

/* The feed's first and last step of a pump. */
void sf_server_feed_refresh(sf_server_feed *feed);
void sf_server_feed_report(sf_server_feed *feed);

/** Whether the feed walks one weave whose lanes end at their own times. */
static inline bool sf_server_feed_weaves(const sf_server_feed *feed)
{
    return !feed->stream->open.stream.order.epoch_size && !feed->stream->parts->by_sample;
}

static inline uint64_t sf_server_feed_epoch_start(const sf_server_feed *feed)
{
    return feed->epoch * feed->stream->open.stream.order.epoch_size;
}

/** Plan and read no more, until the next start. */
void sf_server_feed_stop(sf_server_feed *feed);
/** End the feed with this failure, after the batches that are already queued. */
void sf_server_feed_fail(sf_server_feed *feed, const sf_failure *failure);
void sf_server_feed_fail_for_memory(sf_server_feed *feed);

#endif
