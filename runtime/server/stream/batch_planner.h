/* Walks the order for a feed, and queues its batches as far as lanes and memory allow. */
#ifndef SF_RUNTIME_SERVER_STREAM_BATCH_PLANNER_H
#define SF_RUNTIME_SERVER_STREAM_BATCH_PLANNER_H

#include "runtime/server/stream/consumer.h"

void sf_batch_planner_run(sf_consumer *consumer);

#endif
