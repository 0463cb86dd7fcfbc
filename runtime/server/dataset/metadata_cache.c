#include "runtime/server/dataset/metadata_cache.h"

#include "sampler/permutation.h"

#include <errno.h>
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

void sf_metadata_cache_store(const char *folder, const char *path, sf_fs_writer *write,
                             const void *content, sf_failure *failure)
{
    if (!*path)
        return;
    if (sf_fs_make_folder(folder))
        sf_fs_replace_own(path, write, content, failure);
    else
        sf_failure_set_errno(failure, errno, "cannot make the folder %s", folder);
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

bool sf_metadata_cache_load_sizes(const char *folder, sf_shard *shard_files, uint32_t count)
{
    size_t record_bytes = count * sizeof(size_record);
    uint64_t checksum;
    size_t bytes;
    size_record *records = (void *)sf_fs_read_own(sizes_path(folder, shard_files, count).text,
                                                  record_bytes + sizeof checksum, &bytes);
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
    return valid;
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

void sf_metadata_cache_store_sizes(const char *folder, const sf_shard *shard_files, uint32_t count,
                                   sf_failure *failure)
{
    sf_metadata_cache_store(folder, sizes_path(folder, shard_files, count).text, write_sizes,
                            &(sf_index){.shards = shard_files, .count = count}, failure);
}

void sf_metadata_cache_drop_sizes(const char *folder, const sf_shard *shard_files, uint32_t count)
{
    unlink(sizes_path(folder, shard_files, count).text);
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

bool sf_metadata_cache_load_index(const char *folder, sf_index *index, uint64_t content_key)
{
    size_t bytes = 0;
    uint8_t *file = sf_fs_read_own(index_path(folder, index, content_key).text, SIZE_MAX, &bytes);
    return sf_index_take(file, bytes, index);
}

void sf_metadata_cache_store_index(const char *folder, const sf_index *index, uint64_t content_key,
                                   sf_failure *failure)
{
    sf_metadata_cache_store(folder, index_path(folder, index, content_key).text, sf_index_write,
                            index, failure);
}

/* The file has the number and then its checksum. */
typedef struct {
    uint64_t samples, checksum;
} count_record;

static uint64_t checksum_of(uint64_t samples)
{
    return sf_key_fold(0, samples);
}

uint64_t sf_metadata_cache_load_count(const char *path)
{
    size_t bytes = 0;
    count_record *record = (void *)sf_fs_read_own(path, sizeof *record + 1, &bytes);
    bool valid =
        record && bytes == sizeof *record && record->checksum == checksum_of(record->samples);
    uint64_t samples = valid ? record->samples : 0;
    free(record);
    return samples;
}

static bool write_count(FILE *stream, const void *record)
{
    return fwrite(record, sizeof(count_record), 1, stream) == 1;
}

void sf_metadata_cache_store_count(const char *folder, const char *path, uint64_t samples,
                                   sf_failure *failure)
{
    sf_metadata_cache_store(folder, path, write_count,
                            &(count_record){samples, checksum_of(samples)}, failure);
}
