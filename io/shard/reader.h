/* Reads a shard as a plain tar, at any offset, however it is stored. A request goes down through
 * those of these layers that its shard needs:
 *
 *   content check      before the first read of a shard that a given index describes
 *   spool of the tar   for a compressed shard's bytes that are needed out of order
 *   decoder            for a compressed shard
 *   disk cache
 *   spool              for a pipe, or a server that ignores Range
 *   pool */
#ifndef SF_IO_SHARD_READER_H
#define SF_IO_SHARD_READER_H

#include "io/requests/pool.h"

static inline bool sf_shard_is_compressed(const sf_shard *shard)
{
    return sf_format_is_compressed(shard->format);
}

/** The size of its tar, or SF_UNSIZED while that is not known. */
uint64_t sf_shard_tar_bytes(const sf_shard *shard);
/** The same, or else a guess, or SF_UNSIZED if there is nothing to go by. */
uint64_t sf_shard_likely_bytes(const sf_shard *shard);

/** Its decoders and spools last while it has holders. */
static inline void sf_shard_hold(sf_shard *shard)
{
    shard->holders++;
}

void sf_shard_release(sf_shard *shard);
/** It must have no requests left. */
void sf_shard_clear(sf_shard *shard);

/** Ask where the file is stored for its size, version and format, or check them. Of the request,
 * only source, deadline_ms, owner and done count. A pipe's size stays unknown. */
void sf_shard_probe(sf_request *request);

/** Read a range of the tar of a pipe or a pinned source. Only where sf_shard_tar_bytes() was not
 * known may it reach past the end, and then it gets fewer bytes. A read of 0 bytes finds out the
 * format. A file that is no shard gives an error, and so do the bytes of a frame that is known to
 * be bad. Where damage is passed over, or the whole shard is decoded anyway, all of its frames are
 * checked before the first read. */
void sf_shard_read(sf_request *request);

/** Where a read of one byte makes a decoder check all the frames that it has not passed yet. */
#define SF_PAST_ALL_FRAMES (SF_UNSIZED - 1)

/** Refuse a file that has been seen to be no shard. */
int sf_shard_check_format(const sf_shard *shard, sf_failure *failure);

/* The lower layers, for those above them. */
void sf_stored_read(sf_request *request);
void sf_origin_read(sf_request *request);

/** For a layer that cannot take a request. Its callback runs later, as always. */
void sf_request_fail_for_memory(sf_request *request);

/** For a tenant that passes over damage. Only a shard's first is described. */
void sf_shard_note_damage(sf_shard *shard, const sf_failure *damage);

/** Note where the tar of a pipe or a compressed shard ends. */
int sf_shard_found_end(sf_shard *shard, uint64_t tar_bytes, sf_failure *failure);

#endif
