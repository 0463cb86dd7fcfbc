/* A stream's traffic and memory, as its clients see them in their rings. */
#ifndef SF_RUNTIME_SERVER_REPORT_METRICS_H
#define SF_RUNTIME_SERVER_REPORT_METRICS_H

#include "runtime/server/stream/stream.h"

/** Write the metrics to every consumer's ring. Call it in each pump. While requests are under way,
 * it schedules a further pump. */
void sf_metrics_update(sf_stream *stream);

#endif
