/* Widens a read to the block cache's whole blocks, since the cache keeps only those. Rows of JSON
 * Lines start and end at any byte. Call this on the reactor's thread. */
#ifndef SF_IO_CACHE_ALIGNED_READ_H
#define SF_IO_CACHE_ALIGNED_READ_H

#include "io/cache/block_cache.h"

/** Read a range of a pinned shard, through up to three requests to `next` that have whole blocks.
 */
void sf_aligned_read(sf_request *request, sf_reader *next);

#endif
