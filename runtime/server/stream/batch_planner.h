/* Turns a consumer's next steps into batches. The sequencer says which samples come next, the
 * planner finds their bytes and reserves memory, and the batch queue delivers them. */
#ifndef SF_RUNTIME_SERVER_STREAM_BATCH_PLANNER_H
#define SF_RUNTIME_SERVER_STREAM_BATCH_PLANNER_H

#include "runtime/server/stream/consumer.h"

/** Queue batches until the ring is full, or a count or memory is missing. An error fails the
 * consumer, and is queued after its earlier batches. Call it in each pump. */
void sf_batch_planner_run(sf_consumer *consumer);

#endif
