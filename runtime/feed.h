/* The server's side of one consumer: walks the order, and queues that rank's batches. */
#ifndef SF_RUNTIME_FEED_H
#define SF_RUNTIME_FEED_H

#include "runtime/lanes.h"
#include "runtime/outbox.h"
#include "runtime/stream.h"

#define SF_NO_TURN UINT32_MAX

typedef struct sf_server_feed {
    sf_link link;
    sf_stream *stream;
    sf_feed_spec spec;
    sf_outbox outbox;
    sf_start *start; /* asked for, and not yet acted on */
    uint64_t generation;
    sf_failure failure; /* to be queued, if its cause is not 0 */
    unsigned warned;

    /* Where the next batch starts. The feed is running while it has lanes. */
    sf_lanes *lanes;
    sf_lanes *next_lanes; /* the next epoch's, once read-ahead gets there */
    uint64_t epoch;
    sf_weave weave;
    uint64_t skip_to; /* a position that the weave must reach first */
    sf_slicer slicer;
    sf_parcel *parcels;

    /* For read-ahead and the budget. */
    uint64_t due_round;    /* the weave needs samples up to this one now */
    uint32_t stalled_turn; /* the lane that it waits for, or SF_NO_TURN */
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
    bool turned_down;        /* in the current run of read-ahead */
} sf_server_feed;

/** Join a stream. The ring and the stream must outlive the feed. Returns NULL if memory is short.
 */
sf_server_feed *sf_server_feed_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring);
void sf_server_feed_close(sf_server_feed *feed);

/** Continue from another place. Takes over `start`, which is from malloc, with its marks. */
void sf_server_feed_start(sf_server_feed *feed, sf_start *start);

/* The feed's steps of a pump, in this order. */
void sf_server_feed_refresh(sf_server_feed *feed);
void sf_server_feed_plan(sf_server_feed *feed);
void sf_server_feed_report(sf_server_feed *feed);

/** End the feed with this failure, after the batches that are already queued. */
void sf_server_feed_fail(sf_server_feed *feed, const sf_failure *failure);
void sf_server_feed_fail_for_memory(sf_server_feed *feed);

#endif
