/* The server's end of a ring: the batches that are being filled, and those that the client has yet
 * to release. Each batch holds its samples' pages in the arena. Samples whose bytes are not in a
 * window are fetched singly, and the batch is published once they have all come.
 *
 * Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_STREAM_BATCH_QUEUE_H
#define SF_RUNTIME_SERVER_STREAM_BATCH_QUEUE_H

#include "runtime/ipc/ring.h"
#include "runtime/server/memory/window_cache.h"

/** Where the bytes of one sample of a batch are. */
typedef struct {
    const sf_dataset *dataset;
    sf_window *window;   /* the window that it comes from, or NULL */
    sf_spool *spool;     /* without a window, the one that has its bytes, or NULL; it is borrowed */
    const uint8_t *copy; /* without a window, its bytes on the heap, or NULL; they are borrowed */
    uint32_t shard;      /* its number in the dataset */
    sf_range range;      /* in the shard */
    uint64_t position, id;
    bool pad;
    bool with_next_header; /* the block after it comes along, for the client to check */
} sf_sample_ref;

/** Point `ref` at the sample in `slot` of a window that has its spans. */
static inline void sf_sample_ref_locate(sf_sample_ref *ref, sf_window *window, uint64_t slot)
{
    ref->window = window;
    ref->shard = window->piece.shard;
    ref->range = sf_scan_range(&window->table, slot, window->origin);
    ref->with_next_header = sf_window_is_followed(window, slot);
}

/** How many bytes the sample takes in the arena. */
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
    struct sf_queued_batch *batches; /* by slot */
    uint64_t planned, freed;         /* running counts of batches, like the ring's */
    uint64_t held_bytes;
    struct {
        sf_range *holds;
        size_t count;
    } loans[SF_RING_LOANS]; /* what released batches still hold */
    uint64_t fetching;      /* open requests for samples that were not in the arena */
    bool failed;            /* a failure is queued, and the client will read no further */
} sf_batch_queue;

/** `ring` and `window_cache` must outlive the queue. Returns false if memory is short. */
bool sf_batch_queue_open(sf_batch_queue *batch_queue, sf_ring *ring, sf_window_cache *window_cache);
/** Cancel all fetches and release all batches. The queue may be all zero. */
void sf_batch_queue_close(sf_batch_queue *batch_queue);

/** The slot that the next batch goes to, or NULL if the ring is full. */
sf_slot *sf_batch_queue_next_slot(const sf_batch_queue *batch_queue);

/** Whether the client waits for the very next batch to be planned. */
bool sf_batch_queue_is_awaited(const sf_batch_queue *batch_queue);

/** How many of the samples' bytes are not in the arena. */
uint64_t sf_sample_refs_missing_bytes(const sf_sample_ref *refs, uint32_t count);

/** Queue a batch in the next slot, and write its count and descriptors. The caller sets the slot's
 * other members. Missing samples are fetched into `room`, which the queue takes over in any case.
 * Returns false, and queues nothing, if memory is short. */
bool sf_batch_queue_add(sf_batch_queue *batch_queue, const sf_sample_ref *refs, uint32_t count,
                        sf_range room);
/** Queue a failure in the next slot. */
void sf_batch_queue_add_failure(sf_batch_queue *batch_queue, uint64_t generation,
                                const sf_failure *failure);

/** Publish the batches up to the first one that is still being fetched. */
void sf_batch_queue_publish(sf_batch_queue *batch_queue);
/** Free the batches that the client has released. Returns whether there were any. */
bool sf_batch_queue_collect(sf_batch_queue *batch_queue);
/** Take back the batches that are not published yet. */
void sf_batch_queue_retract(sf_batch_queue *batch_queue);

#endif
