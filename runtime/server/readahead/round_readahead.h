/* Read-ahead for order 2, which has two stages. First each lane queues the windows whose counts are
 * at hand, which takes no memory. Then, in the order of need, it scans the windows that nothing
 * else counts, and fetches those of the counted ones that lanes/fetch_choice.h chooses. */
#ifndef SF_RUNTIME_SERVER_READAHEAD_ROUND_READAHEAD_H
#define SF_RUNTIME_SERVER_READAHEAD_ROUND_READAHEAD_H

#include "runtime/server/stream/stream.h"

/** As sf_readahead_run(). */
void sf_round_readahead_run(sf_stream *stream);

#endif
