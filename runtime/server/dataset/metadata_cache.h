/* Keeps shards' sizes and indexes as files in the cache folder. A file that is missing, damaged or
 * cannot be written costs only time. These functions block on the disk. Those that load return
 * whether they found a valid file, and those that store fill `failure` if they cannot, for a
 * warning. */
#ifndef SF_RUNTIME_SERVER_DATASET_METADATA_CACHE_H
#define SF_RUNTIME_SERVER_DATASET_METADATA_CACHE_H

#include "io/base/fs.h"
#include "io/index/index_file.h"

/** Pin the shards to the sizes and versions that were stored for their locations, if any. */
bool sf_metadata_cache_load_sizes(const char *folder, sf_shard *shard_files, uint32_t count);
void sf_metadata_cache_store_sizes(const char *folder, const sf_shard *shard_files, uint32_t count,
                                   sf_failure *failure);
void sf_metadata_cache_drop_sizes(const char *folder, const sf_shard *shard_files, uint32_t count);

/** Fill the entries and tables of `index`, if one was stored for exactly these versions of its
 * shards, and with the same content_key. That key catches a shard that was rewritten within the
 * second that its version gives. */
bool sf_metadata_cache_load_index(const char *folder, sf_index *index, uint64_t content_key);
void sf_metadata_cache_store_index(const char *folder, const sf_index *index, uint64_t content_key,
                                   sf_failure *failure);

#endif
