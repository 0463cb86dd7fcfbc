/* Read-ahead for order 1. It queues each consumer's windows strictly in the order of their need,
 * and fetches a window's bytes as it queues the window. */
#ifndef SF_RUNTIME_SERVER_READAHEAD_WEAVE_READAHEAD_H
#define SF_RUNTIME_SERVER_READAHEAD_WEAVE_READAHEAD_H

#include "runtime/server/stream/stream.h"

/** As sf_readahead_run(). */
void sf_weave_readahead_run(sf_stream *stream);

#endif
