#include "runtime/server/dataset/metadata_cache.h"

#include "sampler/permutation.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The name is a hash, so no URL or credential is stored. */
static sf_cache_path path_for(const char *folder, const char *kind, const sf_shard *shard_files,
                              uint32_t count, bool with_versions, uint64_t key)
{
    for (const sf_shard *shard = shard_files; shard < shard_files + count; shard++) {
        key = sf_key_fold(key, sf_hash_text(shard->location));
        if (with_versions)
            key = sf_key_fold(sf_key_fold(key, shard->bytes), sf_shard_cache_version(shard));
    }
    sf_cache_path path = {""};
    if (*folder && snprintf(path.text, sizeof path.text, "%s/%016" PRIx64 ".%s", folder, key,
                            kind) >= PATH_MAX)
        *path.text = 0;
    return path;
}

/* The file has a record for each shard and then their checksum, as they lie in memory. */
typedef struct {
    uint64_t bytes, version;
    sf_validator validator;
} size_record;

static sf_cache_path sizes_path(const char *folder, const sf_shard *shard_files, uint32_t count)
{
    return path_for(folder, "sizes2", shard_files, count, false, 0);
}

int sf_metadata_cache_load_sizes(sf_cache_files *files, sf_shard *shard_files, uint32_t count,
                                 bool *is_found)
{
    size_t record_bytes = count * sizeof(size_record);
    uint64_t checksum;
    uint8_t *data;
    size_t bytes;
    if (sf_cache_files_read(files, sizes_path(files->folder, shard_files, count).text, &data,
                            &bytes))
        return SF_PENDING;
    size_record *records = (void *)data;
    bool valid = records && bytes == record_bytes + sizeof checksum;
    if (valid) {
        memcpy(&checksum, records + count, sizeof checksum);
        valid = checksum == sf_hash_bytes(SF_HASH_START, (const char *)records, record_bytes);
    }
    for (size_t i = 0; valid && i < count; i++) {
        shard_files[i].pinned = true;
        shard_files[i].bytes = records[i].bytes;
        shard_files[i].version = records[i].version;
        shard_files[i].pin = (sf_pin){.validator = records[i].validator};
    }
    free(records);
    *is_found = valid;
    return 0;
}

static bool write_sizes(FILE *stream, const void *content)
{
    const sf_index *list = content;
    uint64_t checksum = SF_HASH_START;
    for (const sf_shard *shard = list->shards; shard < list->shards + list->count; shard++) {
        const size_record record = {shard->bytes, shard->version, shard->pin.validator};
        checksum = sf_hash_bytes(checksum, (const char *)&record, sizeof record);
        fwrite(&record, sizeof record, 1, stream);
    }
    return fwrite(&checksum, sizeof checksum, 1, stream) == 1 && !ferror(stream);
}

void sf_metadata_cache_store_sizes(sf_cache_files *files, const sf_shard *shard_files,
                                   uint32_t count)
{
    sf_cache_files_write(files, sizes_path(files->folder, shard_files, count).text, write_sizes,
                         &(sf_index){.shards = shard_files, .count = count}, SF_CACHE_WARN);
}

void sf_metadata_cache_drop_sizes(sf_cache_files *files, const sf_shard *shard_files,
                                  uint32_t count)
{
    sf_cache_files_remove(files, sizes_path(files->folder, shard_files, count).text);
}

/* Without a version, a rewritten shard of the same size would pass for the old one. */
sf_cache_path sf_metadata_cache_path(const char *folder, const char *kind,
                                     const sf_shard *shard_files, uint32_t count, uint64_t key)
{
    for (uint32_t i = 0; i < count; i++) {
        if (shard_files[i].version == 0)
            folder = "";
    }
    return path_for(folder, kind, shard_files, count, true, key);
}

static sf_cache_path index_path(const char *folder, const sf_index *index, uint64_t content_key)
{
    return sf_metadata_cache_path(folder, "index", index->shards, index->count, content_key);
}

int sf_metadata_cache_load_index(sf_cache_files *files, sf_index *index, uint64_t content_key,
                                 bool *is_found)
{
    uint8_t *data;
    size_t bytes;
    if (sf_cache_files_read(files, index_path(files->folder, index, content_key).text, &data,
                            &bytes))
        return SF_PENDING;
    *is_found = sf_index_take(data, bytes, index);
    return 0;
}

void sf_metadata_cache_store_index(sf_cache_files *files, const sf_index *index,
                                   uint64_t content_key)
{
    sf_cache_files_write(files, index_path(files->folder, index, content_key).text, sf_index_write,
                         index, SF_CACHE_WARN);
}

/* The file has the number and then its checksum. */
typedef struct {
    uint64_t samples, checksum;
} count_record;

static uint64_t checksum_of(uint64_t samples)
{
    return sf_key_fold(0, samples);
}

int sf_metadata_cache_load_count(sf_cache_files *files, const char *path, uint64_t *samples)
{
    uint8_t *data;
    size_t bytes;
    if (sf_cache_files_read(files, path, &data, &bytes))
        return SF_PENDING;
    count_record *record = (void *)data;
    bool valid =
        record && bytes == sizeof *record && record->checksum == checksum_of(record->samples);
    *samples = valid ? record->samples : 0;
    free(record);
    return 0;
}

static bool write_count(FILE *stream, const void *record)
{
    return fwrite(record, sizeof(count_record), 1, stream) == 1;
}

void sf_metadata_cache_store_count(sf_cache_files *files, const char *path, uint64_t samples,
                                   sf_cache_complaint complaint)
{
    sf_cache_files_write(files, path, write_count, &(count_record){samples, checksum_of(samples)},
                         complaint);
}
