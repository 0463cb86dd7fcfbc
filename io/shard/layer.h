/* What all layers of the shard reader share: facts about a shard, and ways to end a request. Call
 * these functions on the reactor's thread. io/shard/reader.h lists the layers.
 *
 * A shard's stored bytes are its file as it is. Its decoded bytes are what the format reads, which
 * are the same unless the file is compressed. */
#ifndef SF_IO_SHARD_LAYER_H
#define SF_IO_SHARD_LAYER_H

#include "io/formats/containers.h"
#include "io/requests/pool.h"

static inline const sf_format *sf_shard_format(const sf_shard *shard)
{
    return sf_format_of(shard->type.container);
}

/** Whether the shard is known to be compressed. Before its first read, it is neither that nor
 * plain. */
static inline bool sf_shard_is_compressed(const sf_shard *shard)
{
    return shard->type.compression != SF_COMPRESSION_NONE;
}

/** Whether the file is known to be a shard that is not compressed. */
static inline bool sf_shard_is_plain(const sf_shard *shard)
{
    return shard->is_sniffed && !sf_shard_is_compressed(shard) && !shard->is_refused;
}

/** Fail if the file has turned out to be no shard of its format, and otherwise return 0. */
int sf_shard_check_format(const sf_shard *shard, sf_failure *failure);
/** Set is_refused, after the shard's `found` or its format has changed. */
void sf_shard_judge_format(sf_shard *shard);

/** Set the file's type from its first SF_SNIFF_BYTES stored bytes, or all if it has fewer. */
void sf_shard_sniff(sf_shard *shard, const uint8_t *head, size_t bytes);

/** The shard's decoded size, or SF_UNSIZED while that is unknown. */
uint64_t sf_shard_decoded_bytes(const sf_shard *shard);

/** Record the decoded size of a pipe or a compressed shard. Returns 0, or fails if another size has
 * been recorded before. */
int sf_shard_found_end(sf_shard *shard, uint64_t decoded_bytes, sf_failure *failure);

/** Add to the damages of a tenant that skips them. Only a shard's first damage is described. */
void sf_shard_note_damage(sf_shard *shard, const sf_failure *damage);

/** Keep a request until the reactor's next run, and then call `finish` with its finish_timer. A
 * layer uses this where it has a result at once, because a read must not run its callback. */
void sf_request_defer(sf_request *request, void (*finish)(sf_timer *timer));

/** Fail a request with "out of memory" in the reactor's next run. */
void sf_request_fail_for_memory(sf_request *request);

#endif
