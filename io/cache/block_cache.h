/* Keeps shards' bytes on the local disk, as they are stored. Whatever goes wrong with it costs a
 * refetch and nothing else: a request waits for its bytes to be written only as long as
 * io/cache/write_credit.h allows. docs/formats.md has the format. */
#ifndef SF_IO_CACHE_BLOCK_CACHE_H
#define SF_IO_CACHE_BLOCK_CACHE_H

#include "io/requests/pool.h"

typedef struct sf_block_cache sf_block_cache;

/** For shards whose sizes are known; they must outlive it. Returns NULL if memory is short. */
sf_block_cache *sf_block_cache_open(const char *folder, uint64_t limit_bytes,
                                    const sf_shard *shards, uint32_t count);
/** It must have no requests left. Takes NULL. */
void sf_block_cache_close(sf_block_cache *cache);

/** Read through the cache of the source's tenant. */
void sf_block_cache_read(sf_request *request);

/** Say whether all readers have enough in hand, so that waiting for writes costs them nothing. At
 * first they have not. Takes NULL. */
void sf_block_cache_set_slack(sf_block_cache *cache, bool has_slack);

typedef struct {
    int write_errno; /* of the first write that failed, or 0 */
    bool has_lagged; /* writes were dropped because the disk was too slow */
} sf_block_cache_trouble;

/** Takes NULL. */
sf_block_cache_trouble sf_block_cache_get_trouble(const sf_block_cache *cache);

#endif
