/* Keeps shards' sizes, indexes and counts as files in the cache folder. A file that is missing,
 * damaged or cannot be written costs only time. Those functions that load return 0, or SF_PENDING:
 * call again after the waker of the files is called. */
#ifndef SF_RUNTIME_SERVER_DATASET_METADATA_CACHE_H
#define SF_RUNTIME_SERVER_DATASET_METADATA_CACHE_H

#include "io/cache/cache_files.h"
#include "io/index/index_file.h"

#include <limits.h>

typedef struct {
    char text[PATH_MAX];
} sf_cache_path;

/** The file of this `kind` and `key` for exactly these versions of the shards. The path is empty if
 * there is no folder or if a shard has no version, since a rewritten shard of the same size would
 * then pass for the old one. */
sf_cache_path sf_metadata_cache_path(const char *folder, const char *kind,
                                     const sf_shard *shard_files, uint32_t count, uint64_t key);

/** Pin the shards to the sizes and versions that were stored for their locations, if any. */
int sf_metadata_cache_load_sizes(sf_cache_files *files, sf_shard *shard_files, uint32_t count,
                                 bool *is_found);
void sf_metadata_cache_store_sizes(sf_cache_files *files, const sf_shard *shard_files,
                                   uint32_t count);
void sf_metadata_cache_drop_sizes(sf_cache_files *files, const sf_shard *shard_files,
                                  uint32_t count);

/** Fill the entries and tables of `index`, if one was stored for exactly these versions of its
 * shards, and with the same content_key. That key catches a shard that was rewritten within the
 * second that its version gives. */
int sf_metadata_cache_load_index(sf_cache_files *files, sf_index *index, uint64_t content_key,
                                 bool *is_found);
void sf_metadata_cache_store_index(sf_cache_files *files, const sf_index *index,
                                   uint64_t content_key);

/** *samples is 0 if the file at `path` has no number. */
int sf_metadata_cache_load_count(sf_cache_files *files, const char *path, uint64_t *samples);
void sf_metadata_cache_store_count(sf_cache_files *files, const char *path, uint64_t samples,
                                   sf_cache_complaint complaint);

#endif
