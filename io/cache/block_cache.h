/* Keeps shards' stored bytes on the local disk. Any fault of the cache only causes the bytes to be
 * fetched again. A request waits for its bytes to be written only as long as
 * io/cache/write_credit.h allows. docs/formats.md has the layout on disk.
 *
 * Call these functions on the reactor's thread. The disk is used from thread pools. */
#ifndef SF_IO_CACHE_BLOCK_CACHE_H
#define SF_IO_CACHE_BLOCK_CACHE_H

#include "io/base/range.h"
#include "io/requests/pool.h"

/* The cache keeps only whole, aligned blocks of this size, and a shard's last short one. */
#define SF_CACHE_BLOCK_BYTES UINT64_C(512)

/** Widen a range of a shard to whole blocks. */
static inline sf_range sf_block_cache_widen(sf_range range, uint64_t shard_bytes)
{
    uint64_t start = range.offset - range.offset % SF_CACHE_BLOCK_BYTES;
    uint64_t end = sf_round_up(range.offset + range.bytes, SF_CACHE_BLOCK_BYTES);
    return (sf_range){start, sf_min(end, shard_bytes) - start};
}

typedef struct sf_block_cache sf_block_cache;

/** Open a cache for `shards`, whose sizes must be known, and which must stay until it is closed.
 * Returns NULL if memory is short. */
sf_block_cache *sf_block_cache_open(const char *folder, uint64_t limit_bytes,
                                    const sf_shard *shards, uint32_t count);
/** Close a cache that has no requests left. It frees itself once the disk has let its jobs end.
 * `cache` may be NULL. */
void sf_block_cache_close(sf_block_cache *cache);

/** Read a pinned shard through its tenant's cache. Missing bytes come from `next`, and are stored.
 */
void sf_block_cache_read(sf_request *request, sf_reader *next);

/** Say whether all trainers have batches ready, so that waiting for writes costs them nothing. A
 * new cache assumes that they have not. `cache` may be NULL. */
void sf_block_cache_set_slack(sf_block_cache *cache, bool has_slack);

typedef struct {
    int write_errno; /* of the first write that failed, or 0 */
    bool has_lagged; /* writes were dropped because the disk was too slow */
} sf_block_cache_trouble;

/** What has gone wrong so far, for warnings. A NULL cache has no trouble. */
sf_block_cache_trouble sf_block_cache_get_trouble(const sf_block_cache *cache);

#endif
