/* Answers a feed of tokens, as runtime/ipc/lane_read.h describes. It needs no counts of other
 * lanes, and holds each lane's current window and perhaps its next. Everything here runs on the
 * reactor's thread. */
#ifndef SF_RUNTIME_SERVER_SHAPING_LANE_READER_H
#define SF_RUNTIME_SERVER_SHAPING_LANE_READER_H

#include "runtime/server/stream/consumer.h"

/** Returns NULL if memory is short. */
sf_shaper *sf_lane_reader_open(sf_consumer *consumer);

#endif
