/* Chooses the windows to load. It always takes the one that some consumer needs soonest, across the
 * end of an epoch too, for as long as the budget has room. */
#ifndef SF_RUNTIME_SERVER_READAHEAD_READAHEAD_H
#define SF_RUNTIME_SERVER_READAHEAD_READAHEAD_H

#include "runtime/server/stream/stream.h"

/** Start the loads that there is room for. Call it in each pump of a ready stream, after the batch
 * planner, which says what is needed now. An error in a needed window fails its consumer. */
void sf_readahead_run(sf_stream *stream);

#endif
