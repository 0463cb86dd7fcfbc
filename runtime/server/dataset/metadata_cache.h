/* Keeps shards' sizes, indexes and counts as files in the cache folder. A file that is missing,
 * damaged or cannot be written costs only time. These functions block on the disk. Those that load
 * return whether they found a valid file, and those that store fill `failure` if they cannot, for a
 * warning. */
#ifndef SF_RUNTIME_SERVER_DATASET_METADATA_CACHE_H
#define SF_RUNTIME_SERVER_DATASET_METADATA_CACHE_H

#include "io/base/fs.h"
#include "io/index/index_file.h"

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} sf_cache_path;

/** The file of this `kind` and `key` for exactly these versions of the shards. The path is empty if
 * there is no folder or if a shard has no version, since a rewritten shard of the same size would
 * then pass for the old one. This does not block. */
sf_cache_path sf_metadata_cache_path(const char *folder, const char *kind,
                                     const sf_shard *shard_files, uint32_t count, uint64_t key);
/** Write the file at `path` in `folder`, unless the path is empty. Any thread may call it. */
void sf_metadata_cache_store(const char *folder, const char *path, sf_fs_writer *write,
                             const void *content, sf_failure *failure);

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

/** A number of samples, or 0 if the file at `path` has none. */
uint64_t sf_metadata_cache_load_count(const char *path);
void sf_metadata_cache_store_count(const char *folder, const char *path, uint64_t samples,
                                   sf_failure *failure);

#endif
