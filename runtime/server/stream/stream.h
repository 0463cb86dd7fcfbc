/* A stream is one dataset, or a mix of them, in one order on this machine. Its consumers share its
 * reads and its memory. Everything here runs on the reactor's thread, and runtime/server/pump.c
 * drives it. */
#ifndef SF_RUNTIME_SERVER_STREAM_STREAM_H
#define SF_RUNTIME_SERVER_STREAM_STREAM_H

#include "runtime/ipc/protocol.h"
#include "runtime/server/lanes/peers.h"
#include "runtime/server/memory/budget.h"
#include "runtime/server/memory/lane_ownership.h"
#include "runtime/server/memory/straggler_wait.h"
#include "runtime/server/memory/window_cache.h"
#include "runtime/server/stream/sharing.h"

typedef struct sf_stream {
    /* Set by the session that opens or joins the stream. */
    sf_link link; /* in the server's list, while new consumers may join */
    uint32_t id;  /* only for display */
    uint32_t holders;
    uint32_t keep_ms; /* how long a dataset that fits in memory is kept for a later job */
    sf_sharers sharers;
    sf_channel *channel; /* to other machines, or NULL; the stream closes it */
    sf_peers peers;

    /* What is read. */
    sf_open_request open;
    sf_dataset *datasets;
    sf_mix_source *sources;
    uint32_t source_count;
    sf_mix_source_spec dense_spec; /* of the source that follows a curriculum's bands */
    sf_schedule schedule;
    uint64_t *kept_weights;       /* of the schedule, if it is of a curriculum with a filter */
    bool ready;                   /* the order of every source is open */
    sf_failure failure;           /* why the stream cannot be read, if its cause is not 0 */
    sf_dataset_identity identity; /* once it is ready */
    sf_strings damages;           /* one message for each shard whose damage was skipped */

    /* Its memory. */
    sf_window_cache window_cache;
    sf_budget budget;
    sf_lane_ownership ownership;
    sf_straggler_wait straggler_wait;

    sf_link consumers;
    uint32_t max_requests;   /* the lowest among its consumers */
    uint32_t windows_in_run; /* of read-ahead */
    sf_rate byte_rate;

    sf_reactor *reactor;
    void (*pump)(struct sf_stream *stream);
    sf_timer pump_timer, linger_timer;
} sf_stream;

/** Start a stream with one holder. It copies `open`, and calls `pump` whenever it has been woken.
 * Returns 0 or a negative cause. */
int sf_stream_open(const sf_open_request *open, sf_reactor *reactor, sf_pool *pool,
                   void (*pump)(sf_stream *stream), sf_stream **out, sf_failure *failure);
/** Give up a hold, after closing its consumer. The last release closes the stream, though it stays
 * in the server's list for a while if ranks have yet to come, or for keep_ms. `stream` may be NULL.
 */
void sf_stream_release(sf_stream *stream);
/** Close a stream that has no holder, now. */
void sf_stream_close(sf_stream *stream);

/** Whether a ready stream is woven in the rounds of order 2, which takes a source with windows. */
static inline bool sf_stream_has_rounds(const sf_stream *stream)
{
    return sf_order_has_rounds(&stream->open.stream.order) && stream->identity.lanes > 0;
}

/** Ask for a pump at `due_ms` or earlier. 0 means in this iteration of the reactor. */
void sf_stream_wake(sf_stream *stream, uint64_t due_ms);

/** Go on with discovery, and open the sources' orders. Call it in each pump, until it has set
 * `ready` or `failure`. */
void sf_stream_prepare(sf_stream *stream);
/** Let no further consumer join, and forget the cached sizes, so that the next loader looks at the
 * shards afresh. The present consumers go on. */
void sf_stream_retire(sf_stream *stream);

/** Count the samples of an epoch of a ready stream, indexing the datasets that allow it. Returns 0,
 * SF_PENDING or a negative cause, which is SF_CAUSE_SETTING if they cannot be counted. */
int sf_stream_count(sf_stream *stream, uint64_t *samples, sf_failure *failure);

/** Whether windows that no consumer holds should stay, because they will probably be read again. */
bool sf_stream_keeps_unreferenced(const sf_stream *stream);

/** The sum of the traffic of all its datasets. */
sf_traffic sf_stream_traffic(const sf_stream *stream);

#endif
