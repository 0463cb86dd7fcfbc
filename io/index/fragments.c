#include "io/index/fragments.h"

#include "io/base/fs.h"
#include "io/locations/url.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

typedef struct {
    char text[PATH_MAX + 32];
} fragment_path;

/* The name has a hash of the shard's location and version and of the filter, so that a fragment of
 * another dataset, version or filter is never found. A URL's query is left out, since a presigned
 * URL has a new signature in each run. */
static fragment_path path_of(const sf_fragments *fragments, uint32_t number)
{
    const sf_shard *shard = &fragments->shards[number];
    sf_url_label label = sf_url_redact(shard->location);
    const uint64_t versions[] = {shard->version, SF_INDEX_VERSION,
                                 sf_filter_hash(fragments->filter)};
    uint64_t hash = sf_hash_text(sf_url_is_pipe(shard->location) ? shard->location : label.text);
    hash = sf_hash_bytes(hash, (const char *)versions, sizeof versions);
    fragment_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu32 "-%016" PRIx64, fragments->folder, number,
             hash);
    return path;
}

/* The caller frees *table, whatever the result. */
static bool load(const sf_fragments *fragments, uint32_t shard, sf_index_entry *entry,
                 uint8_t **table)
{
    *table = NULL;
    return sf_index_load(path_of(fragments, shard).text,
                         &(sf_index){&fragments->shards[shard], 1, entry, table});
}

static bool load_entry(const sf_fragments *fragments, uint32_t shard, sf_index_entry *entry)
{
    uint8_t *table;
    bool loaded = load(fragments, shard, entry, &table);
    free(table);
    return loaded;
}

int sf_fragments_init(sf_fragments *fragments, const char *index_path, const sf_shard *shards,
                      uint32_t count, const sf_filter *filter, sf_failure *failure)
{
    *fragments = (sf_fragments){
        .index_path = index_path, .shards = shards, .count = count, .filter = filter};
    if (snprintf(fragments->folder, sizeof fragments->folder, "%s.parts", index_path) >= PATH_MAX)
        return sf_fail(failure, SF_CAUSE_SETTING, "the index's name is too long");
    return 0;
}

int sf_fragments_make_folder(const sf_fragments *fragments, sf_failure *failure)
{
    if (mkdir(fragments->folder, 0777) < 0 && errno != EEXIST)
        return sf_fail_errno(failure, errno, "cannot make the folder %s", fragments->folder);
    return 0;
}

bool sf_fragments_has(const sf_fragments *fragments, uint32_t shard)
{
    sf_index_entry entry;
    return load_entry(fragments, shard, &entry);
}

int sf_fragments_save(const sf_fragments *fragments, uint32_t shard, const sf_index_entry *entry,
                      uint8_t *table, sf_failure *failure)
{
    sf_index_entry copy = *entry;
    sf_index fragment = {&fragments->shards[shard], 1, &copy, &table};
    return sf_fs_replace(path_of(fragments, shard).text, sf_index_write, &fragment, failure);
}

typedef struct {
    const sf_fragments *fragments;
    sf_index_entry *entries;
} merge;

static bool load_entries(const merge *job)
{
    for (uint32_t shard = 0; shard < job->fragments->count; shard++) {
        if (!load_entry(job->fragments, shard, &job->entries[shard]))
            return false;
    }
    return true;
}

/* The tables are copied one at a time, since all of them together may not fit in memory. */
static bool write_merged(FILE *stream, const void *content)
{
    const merge *job = content;
    const sf_fragments *fragments = job->fragments;
    bool written = sf_index_write_head(stream, fragments->shards, fragments->count, job->entries);
    for (uint32_t shard = 0; written && shard < fragments->count; shard++) {
        sf_index_entry entry;
        uint8_t *table;
        written = load(fragments, shard, &entry, &table) &&
                  fwrite(table, 1, entry.table_bytes, stream) == entry.table_bytes;
        free(table);
    }
    return written;
}

/* This goes by the form of the names, so that it also removes what interrupted runs and older
 * versions of the shards have left, but no file of the user's. */
static void remove_folder(const sf_fragments *fragments)
{
    DIR *folder = opendir(fragments->folder);
    int fd = folder ? dirfd(folder) : -1;
    for (struct dirent *entry; fd >= 0 && (entry = readdir(folder));) {
        const char *dash = entry->d_name + strspn(entry->d_name, "0123456789");
        if (dash > entry->d_name && *dash == '-' && strspn(dash + 1, "0123456789abcdef") == 16)
            unlinkat(fd, entry->d_name, 0);
    }
    if (folder)
        closedir(folder);
    rmdir(fragments->folder);
}

static int write_index(const merge *job, sf_failure *failure)
{
    const sf_fragments *fragments = job->fragments;
    uint64_t paths = sf_index_filter_paths(job->entries, fragments->count);
    int rc = sf_filter_check_paths(fragments->filter, paths, "any sample", failure);
    return rc < 0 ? rc : sf_fs_replace(fragments->index_path, write_merged, job, failure);
}

int sf_fragments_merge(const sf_fragments *fragments, uint64_t *samples, sf_failure *failure)
{
    const merge job = {fragments, calloc(fragments->count, sizeof *job.entries)};
    if (!job.entries)
        return sf_fail_memory(failure);
    int rc = load_entries(&job) ? write_index(&job, failure) : SF_FRAGMENTS_MISSING;
    /* A process that finished at the same time may have removed the fragments during the write. */
    if (rc < 0 && !load_entries(&job))
        rc = SF_FRAGMENTS_MISSING;
    if (rc == 0) {
        remove_folder(fragments);
        *samples = 0;
        for (uint32_t shard = 0; shard < fragments->count; shard++)
            *samples += job.entries[shard].samples;
    }
    free(job.entries);
    return rc;
}
