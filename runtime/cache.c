#include "runtime/cache.h"

#include "sampler/permutation.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char text[PATH_MAX];
} cache_path;

/* The name is a hash, so no URL or credential is stored. */
static cache_path path_for(const char *folder, const char *kind, const sf_source *sources,
                           uint32_t count, bool with_versions)
{
    uint64_t key = 0;
    for (const sf_source *source = sources; source < sources + count; source++) {
        key = sf_key_fold(key, sf_hash_text(source->location));
        if (with_versions)
            key = sf_key_fold(sf_key_fold(key, source->bytes), source->version);
    }
    cache_path path = {""};
    if (*folder && snprintf(path.text, sizeof path.text, "%s/%016" PRIx64 ".%s", folder, key,
                            kind) >= PATH_MAX)
        *path.text = 0;
    return path;
}

static void store(const char *folder, const char *path, sf_disk_writer *write, const void *content)
{
    sf_failure ignored;
    if (*path && sf_disk_make_folder(folder))
        sf_disk_replace_own(path, write, content, &ignored);
}

/* Each shard's size and version, then their checksum, as they lie in this machine's memory. */
static cache_path sizes_path(const char *folder, const sf_source *sources, uint32_t count)
{
    return path_for(folder, "sizes1", sources, count, false);
}

static uint64_t fold_sizes(uint64_t key, const uint64_t pair[2])
{
    return sf_key_fold(sf_key_fold(key, pair[0]), pair[1]);
}

bool sf_cache_load_sizes(const char *folder, sf_source *sources, uint32_t count)
{
    size_t numbers = 2 * (size_t)count;
    size_t wanted = (numbers + 1) * sizeof(uint64_t);
    size_t bytes;
    uint64_t *file =
        (void *)sf_disk_read_own(sizes_path(folder, sources, count).text, wanted, &bytes);
    bool sound = file && bytes == wanted;
    uint64_t key = 0;
    for (size_t i = 0; sound && i < numbers; i += 2)
        key = fold_sizes(key, file + i);
    sound = sound && file[numbers] == key;
    for (size_t i = 0; sound && i < count; i++) {
        sources[i].pinned = true;
        sources[i].bytes = file[2 * i];
        sources[i].version = file[2 * i + 1];
    }
    free(file);
    return sound;
}

static bool write_sizes(FILE *stream, const void *content)
{
    const sf_index *list = content;
    uint64_t key = 0;
    for (uint32_t i = 0; i < list->count; i++) {
        const uint64_t pair[] = {list->shards[i].bytes, list->shards[i].version};
        key = fold_sizes(key, pair);
        fwrite(pair, sizeof pair, 1, stream);
    }
    return fwrite(&key, sizeof key, 1, stream) == 1 && !ferror(stream);
}

void sf_cache_store_sizes(const char *folder, const sf_source *sources, uint32_t count)
{
    store(folder, sizes_path(folder, sources, count).text, write_sizes,
          &(sf_index){.shards = sources, .count = count});
}

void sf_cache_drop_sizes(const char *folder, const sf_source *sources, uint32_t count)
{
    unlink(sizes_path(folder, sources, count).text);
}

/* Without a version, a rewritten shard of the same size would pass for the old one. */
static cache_path index_path(const char *folder, const sf_index *index)
{
    for (uint32_t i = 0; i < index->count; i++) {
        if (index->shards[i].version == 0)
            folder = "";
    }
    return path_for(folder, "index", index->shards, index->count, true);
}

bool sf_cache_load_index(const char *folder, sf_index *index)
{
    size_t bytes = 0;
    uint8_t *file = sf_disk_read_own(index_path(folder, index).text, SIZE_MAX, &bytes);
    return sf_index_take(file, bytes, index);
}

void sf_cache_store_index(const char *folder, const sf_index *index)
{
    store(folder, index_path(folder, index).text, sf_index_write, index);
}
