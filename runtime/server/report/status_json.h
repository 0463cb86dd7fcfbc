/* All that a server is doing, as JSON. docs/watching.md describes it. */
#ifndef SF_RUNTIME_SERVER_REPORT_STATUS_JSON_H
#define SF_RUNTIME_SERVER_REPORT_STATUS_JSON_H

#include "runtime/server/stream/stream.h"

/** Returns text that the caller frees, or NULL if memory is short. */
char *sf_status_json(const sf_pool *pool, sf_stream *const *streams, size_t count);

#endif
