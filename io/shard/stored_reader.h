/* The lower half of the shard reader, which reads a shard's stored bytes: through the block cache
 * if the tenant has one, and through a spool if the origin cannot serve ranges. */
#ifndef SF_IO_SHARD_STORED_READER_H
#define SF_IO_SHARD_STORED_READER_H

#include "io/requests/pool.h"

/** An sf_reader for the stored bytes of a pipe or a pinned shard. */
void sf_stored_read(sf_request *request);

/** An sf_reader that bypasses the block cache. A file of unknown size is downloaded whole. */
void sf_origin_read(sf_request *request);

#endif
