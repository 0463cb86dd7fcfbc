/* Plans batches of one bucket each. docs/buckets.md is the specification.
 *
 * The consumer's sequencer gives all samples of the order, as if there were one rank. Each waits in
 * its bucket, and a bucket gives a global batch when it has one. Every rank does the same, and
 * takes its run of that batch. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_SHAPING_BUCKET_SHAPER_H
#define SF_RUNTIME_SERVER_SHAPING_BUCKET_SHAPER_H

#include "runtime/server/stream/consumer.h"

/** `first_cursor` is the bucket_cursor of the consumer's stream. Returns NULL if memory is short.
 */
sf_shaper *sf_bucket_shaper_open(sf_consumer *consumer, uint32_t first_cursor);

#endif
