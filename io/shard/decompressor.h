/* Reads the tar inside a compressed shard. A decoder keeps its state between reads, so reads that
 * follow each other decode each byte once. One that goes further back than
 * SF_DECOMPRESSOR_HISTORY_BYTES gets a new decoder, which starts from the beginning. The work is
 * done by the pool's CPU crew. */
#ifndef SF_IO_SHARD_DECOMPRESSOR_H
#define SF_IO_SHARD_DECOMPRESSOR_H

#include "io/requests/pool.h"

#define SF_DECOMPRESSOR_HISTORY_BYTES (64 * SF_KIB)

/** Past the tar's end it gets fewer bytes. */
void sf_decompressor_read(sf_request *request);

/** Close a source's decoders that have no read. */
void sf_decompressors_close_idle(sf_shard *shard);

/** Bytes of tar for each stored byte of the tenant's compressed shards so far; 1 before any. */
double sf_decompressor_ratio(const sf_tenant *tenant);

#endif
