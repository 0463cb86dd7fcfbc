/* The server's end of a ring: batches that are being filled, or that the client has yet to release.
 * Each holds its samples' pages in the arena. */
#ifndef SF_RUNTIME_SERVER_STREAM_BATCH_QUEUE_H
#define SF_RUNTIME_SERVER_STREAM_BATCH_QUEUE_H

#include "runtime/ipc/ring.h"
#include "runtime/server/memory/window_cache.h"

/** A sample of a batch. */
typedef struct {
    const sf_dataset *dataset;
    sf_window *window; /* that it comes from, or NULL */
    uint32_t shard;    /* of the dataset */
    sf_range range;    /* in the shard */
    uint64_t position, id;
    bool pad;
    bool with_next_header; /* the block after it comes along, for the client to check */
} sf_sample_ref;

/** What the parcel takes of the arena. */
static inline uint64_t sf_sample_ref_bytes(const sf_sample_ref *ref)
{
    if (!ref->with_next_header)
        return ref->range.bytes;
    return ref->range.bytes +
           sf_shard_format(&ref->dataset->shard_files[ref->shard])->next_header_bytes;
}

typedef struct {
    sf_ring *ring;
    sf_window_cache *window_cache;
    struct sf_outgoing *batches; /* by slot */
    uint64_t planned, freed;     /* counts of batches, like the ring's */
    uint64_t held_bytes;
    uint64_t fetching; /* requests for samples that were not in the arena */
    bool failed;       /* a failure is queued, and the client will read no further */
} sf_batch_queue;

/** Returns false if memory is short. */
bool sf_batch_queue_open(sf_batch_queue *batch_queue, sf_ring *ring, sf_window_cache *window_cache);
/** Does nothing to a zeroed one. */
void sf_batch_queue_close(sf_batch_queue *batch_queue);

/** The slot that the next batch goes to, or NULL if the ring is full. */
sf_slot *sf_batch_queue_next_slot(const sf_batch_queue *batch_queue);

/** Whether the client waits for the very next batch to be planned. */
bool sf_batch_queue_is_awaited(const sf_batch_queue *batch_queue);

/** How many of the parcels' bytes are not in the arena. */
uint64_t sf_sample_refs_missing_bytes(const sf_sample_ref *refs, uint32_t count);

/** Queue a batch in the next slot, whose other members the caller sets. What is missing is fetched
 * into `room`, which the batch takes over. Returns false, queuing nothing, if memory is short. */
bool sf_batch_queue_add(sf_batch_queue *batch_queue, const sf_sample_ref *refs, uint32_t count,
                        sf_range room);
/** Queue a failure in the next slot. */
void sf_batch_queue_add_failure(sf_batch_queue *batch_queue, uint64_t generation,
                                const sf_failure *failure);

/** Publish the batches that are complete. */
void sf_batch_queue_publish(sf_batch_queue *batch_queue);
/** Free what the client has released. Returns whether there was any. */
bool sf_batch_queue_collect(sf_batch_queue *batch_queue);
/** Take back all that is not published. */
void sf_batch_queue_retract(sf_batch_queue *batch_queue);

#endif
