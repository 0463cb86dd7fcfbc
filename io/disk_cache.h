/* Keeps shards' bytes on the local disk, as they are stored. Whatever goes wrong with it costs a
 * refetch and nothing else. docs/cache.md has the format. */
#ifndef SF_IO_DISK_CACHE_H
#define SF_IO_DISK_CACHE_H

#include "io/requests/pool.h"

typedef struct sf_disk_cache sf_disk_cache;

/** For shards whose sizes are known; they must outlive it. Returns NULL if memory is short. */
sf_disk_cache *sf_disk_cache_open(const char *folder, uint64_t limit_bytes, const sf_source *shards,
                                  uint32_t count);
/** It must have no requests left. Takes NULL. */
void sf_disk_cache_close(sf_disk_cache *cache);

/** Read through the cache of the source's tenant. */
void sf_disk_cache_read(sf_request *request);

#endif
