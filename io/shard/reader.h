/* Reads a shard's decoded bytes at any offset, however the shard is stored. A request goes down
 * through those of these layers that its shard needs:
 *
 *   content check   before the first read of a shard that a given index describes
 *   decoded spool   for a compressed shard's bytes that are needed out of order
 *   decompressor    for a compressed shard; its input queue reads ahead
 *   block cache     if the tenant has one
 *   stored spool    for a pipe, or a server that ignores Range
 *   request pool
 *
 * No layer names the one below it: each is given a `next` reader. reader.c joins the first three,
 * and stored_reader.c the rest. Call all functions on the reactor's thread. */
#ifndef SF_IO_SHARD_READER_H
#define SF_IO_SHARD_READER_H

#include "io/shard/hold.h"
#include "io/shard/layer.h"

/** An sf_reader for the decoded bytes of a pipe or a pinned shard.
 *
 * The range may pass the shard's end only while sf_shard_decoded_bytes() is unknown, and then gets
 * fewer bytes. A read of 0 bytes just finds out the file's type. The read fails if the file is no
 * shard, or if it wants samples from a frame that is known to be corrupt. If the tenant skips
 * damage, or the whole shard is decoded anyway, all frames are checked before the first read. */
void sf_shard_read(sf_request *request);

/** Ask the origin for the file's size, version and type, or check the known ones. Of the request,
 * only shard, deadline_ms, owner and done are used. A pipe's size stays unknown. */
void sf_shard_probe(sf_request *request);

/** The shard's decoded size, or else an estimate, or SF_UNSIZED if its stored size is unknown too.
 */
uint64_t sf_shard_likely_bytes(const sf_shard *shard);

/** About how many bytes of a compressed shard have yet to be decoded, and are of no other use,
 * before a read of samples at `offset` gets its first. */
uint64_t sf_shard_bytes_in_the_way(const sf_shard *shard, uint64_t offset);

/** Open a spool of a compressed shard's decoded bytes, as sf_spool_open_decoded() describes. */
sf_spool *sf_shard_spool_decoded(sf_shard *shard, uint64_t start, uint64_t goal);

/** Free all that reading has added to a shard, which must have no requests left. */
void sf_shard_clear(sf_shard *shard);

#endif
