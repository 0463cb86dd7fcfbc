/* The samples that wait in one consumer's buckets. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_SHAPING_BUCKET_QUEUES_H
#define SF_RUNTIME_SERVER_SHAPING_BUCKET_QUEUES_H

#include "io/formats/values/bucket_rule.h"
#include "runtime/server/shaping/window_supply.h"

/** A sample is *in its lane* while the consumer's lanes have its window queued. */
typedef struct {
    uint64_t position;      /* before it is sorted into a bucket */
    uint64_t piece, offset; /* its piece's number, and its window's offset there */
    uint64_t index;         /* in its lane */
    uint32_t slot;          /* in its window */
    uint32_t turn;
    uint16_t source;
    uint16_t place; /* its lane's number, scaled to SF_MAX_LANES */
    bool is_in_lane;
    sf_window *window;    /* held while it is in its lane, or is being fetched again; or NULL */
    sf_kept_sample *kept; /* held, or NULL */
} sf_waiting_sample;

typedef struct {
    sf_waiting_sample *samples; /* by position */
    size_t count, capacity;
    uint64_t delivered_to; /* the position after the last sample that it has delivered */
} sf_bucket_queue;

/** The owner sets `consumer` and `count`, and leaves the rest zero. */
typedef struct {
    sf_consumer *consumer;
    uint32_t count;
    sf_bucket_queue each[SF_MAX_BUCKETS];
} sf_bucket_queues;

/** Release all samples and their memory, and forget what was delivered. */
void sf_bucket_queues_clear(sf_bucket_queues *queues);

/** Append a sample, unless its bucket has delivered it already. Returns 0 or a negative cause. */
int sf_bucket_queues_add(sf_bucket_queues *queues, uint32_t bucket, const sf_waiting_sample *sample,
                         sf_failure *failure);
/** The same for a pick of the consumer's sequencer. */
int sf_bucket_queues_add_pick(sf_bucket_queues *queues, const sf_pick *pick, sf_failure *failure);
/** Copy the samples that are no longer in their lanes, and release their windows. */
void sf_bucket_queues_detach(sf_bucket_queues *queues);

/** The bucket that came to have `samples` first, or `count` if none has so many. */
uint32_t sf_bucket_queues_first_with(const sf_bucket_queues *queues, uint64_t samples);
/** How many times `samples` can be taken from one bucket or another. */
uint64_t sf_bucket_queues_batches(const sf_bucket_queues *queues, uint64_t samples);
/** How many samples wait that lie before `position`. */
uint64_t sf_bucket_queues_before(const sf_bucket_queues *queues, uint64_t position);

/** Fill in where a sample's bytes are. Returns 0, SF_PENDING or a negative cause. */
int sf_bucket_queues_locate(sf_bucket_queues *queues, sf_waiting_sample *sample, sf_sample_ref *ref,
                            sf_failure *failure);
/** Remove a bucket's first samples, which count as delivered. */
void sf_bucket_queues_remove(sf_bucket_queues *queues, uint32_t bucket, size_t samples);

#endif
