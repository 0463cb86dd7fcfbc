/* Reads the decoded bytes of a compressed shard. A decompressor keeps its state between reads, so
 * consecutive reads decode each byte once. A read that goes back further than
 * SF_DECOMPRESSOR_HISTORY_BYTES, or far ahead, gets a new decompressor. That starts at the last
 * known frame before the read, or else at the shard's beginning.
 *
 * Call these functions on the reactor's thread. The codecs run on the CPU thread pool. */
#ifndef SF_IO_SHARD_DECOMPRESSOR_H
#define SF_IO_SHARD_DECOMPRESSOR_H

#include "io/requests/pool.h"

#define SF_DECOMPRESSOR_HISTORY_BYTES (64 * SF_KIB)
/* A read of one byte at this offset makes a decompressor check all its remaining frames. */
#define SF_PAST_ALL_FRAMES (SF_UNSIZED - 1)

/** Read decoded bytes, with the stored ones coming from `next`. A request that passes the end gets
 * fewer bytes. */
void sf_decompressor_read(sf_request *request, sf_reader *next);

/** Make a frame of a held shard known, as a state, an index or a peer gives it. It may be wrong. */
void sf_decompressors_add_frame(sf_shard *shard, sf_frame_start frame);

/** How many bytes have yet to be decoded and discarded before a read at `offset` gets its first. */
uint64_t sf_decompressors_distance(const sf_shard *shard, uint64_t offset);

/** Close those of a shard's decompressors that have no read. */
void sf_decompressors_close_idle(sf_shard *shard);

/** Decoded bytes per stored byte, over all that the tenant has decompressed. It is 1 at first. */
double sf_decompressor_ratio(const sf_tenant *tenant);

#endif
