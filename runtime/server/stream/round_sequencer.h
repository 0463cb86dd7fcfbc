/* The sequencer for order 2, for one dataset or a mix. Each source with windows has lanes that run
 * on through all passes, and lanes/round_queue.h builds its rounds from their counts.
 * sampler/rounds.h slices the batches. Every rank needs the counts of all lanes.
 *
 * Times are those of sf_lanes_time(), and distances are estimates in positions. */
#ifndef SF_RUNTIME_SERVER_STREAM_ROUND_SEQUENCER_H
#define SF_RUNTIME_SERVER_STREAM_ROUND_SEQUENCER_H

#include "runtime/server/stream/sequencer.h"

extern const sf_sequencer_ops sf_round_sequencer;

#endif
