/* Turns a consumer's next steps into batches. The sequencer says which samples come next, the
 * planner finds their bytes and reserves memory, and the batch queue delivers them. */
#ifndef SF_RUNTIME_SERVER_STREAM_BATCH_PLANNER_H
#define SF_RUNTIME_SERVER_STREAM_BATCH_PLANNER_H

#include "runtime/server/stream/consumer.h"

/** Queue batches until the ring is full, or a count or memory is missing. An error fails the
 * consumer, and is queued after its earlier batches. Call it in each pump. */
void sf_batch_planner_run(sf_consumer *consumer);

/* These two are for shapers. They return 0, SF_PENDING or a negative cause. */

/** Fill in where the bytes are of a pick that lies in the consumer's lanes, or is a single sample.
 */
int sf_batch_planner_locate(sf_consumer *consumer, const sf_pick *pick, sf_sample_ref *ref,
                            sf_failure *failure);
/** Queue the first `count` of consumer->refs in `slot`. The caller sets the slot's position,
 * cursors and other results. */
int sf_batch_planner_queue(sf_consumer *consumer, sf_slot *slot, uint32_t count,
                           sf_failure *failure);

#endif
