/* Each finished shard leaves a part, an index of its own, in a folder beside the
 * output. So a run can be interrupted and shared by several processes. Whoever finds all parts
 * there merges them. */
#include "bindings/cli/index_job.h"

#include "bindings/cli/local_io.h"
#include "bindings/cli/messages.h"
#include "io/base/fs.h"
#include "sampler/permutation.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/stat.h>

typedef struct {
    const char *output;
    char folder[PATH_MAX];
    direct io;
    sf_dataset dataset;
    bool *to_scan;
    sf_index_entry *entries; /* while merging */
    bool is_merged;
} indexing;

typedef struct {
    char text[PATH_MAX + 32];
} part_path;

/* A part of another version of the shard, or of another dataset, has another name. */
static part_path path_of(const indexing *job, uint32_t shard)
{
    const sf_shard *shard_file = &job->dataset.shard_files[shard];
    sf_url_label label =
        sf_url_redact(shard_file->location); /* a signature may be new in each run */
    const char *name = sf_url_is_pipe(shard_file->location) ? shard_file->location : label.text;
    uint64_t key =
        sf_key_fold(sf_key_fold(sf_hash_text(name), shard_file->version), SF_INDEX_VERSION);
    part_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu32 "-%016" PRIx64, job->folder, shard, key);
    return path;
}

/* `table` may be NULL. Otherwise the caller frees it. */
static bool load_part(const indexing *job, uint32_t shard, sf_index_entry *entry, uint8_t **table)
{
    uint8_t *own = NULL;
    bool loaded = sf_index_load(path_of(job, shard).text,
                                &(sf_index){&job->dataset.shard_files[shard], 1, entry, &own});
    if (table)
        *table = own;
    else
        free(own);
    return loaded;
}

static bool is_to_scan(void *owner, uint32_t shard)
{
    return ((indexing *)owner)->to_scan[shard];
}

static int save_part(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                     sf_failure *failure)
{
    indexing *job = owner;
    sf_index_entry copy = *entry;
    sf_index part = {&job->dataset.shard_files[shard], 1, &copy, &table};
    int rc = sf_fs_replace(path_of(job, shard).text, sf_index_write, &part, failure);
    free(table);
    return rc;
}

static int scan_share(indexing *job, sf_failure *failure)
{
    const sf_split *split = &job->io.open.feed.split;
    uint32_t shards = job->dataset.spec->shards;
    uint64_t bytes = 0;
    for (uint32_t shard = split->rank; shard < shards; shard += split->world_size) {
        sf_index_entry entry;
        job->to_scan[shard] = !load_part(job, shard, &entry, NULL);
        bytes += job->to_scan[shard] ? sf_max(job->dataset.shard_files[shard].bytes, 1) : 0;
    }
    if (bytes > 0 && mkdir(job->folder, 0777) < 0 && errno != EEXIST)
        return sf_fail_errno(failure, errno, "cannot make the folder %s", job->folder);
    sf_indexer *indexer =
        sf_indexer_start(&(sf_indexer_plan){job->dataset.shard_files, shards, is_to_scan, save_part,
                                            job, job->dataset.waker, NULL, true});
    if (!indexer)
        return sf_fail_memory(failure);
    int rc;
    while ((rc = sf_indexer_status(indexer, failure)) == SF_PENDING)
        direct_wait(&job->io, "indexing", sf_indexer_progress(indexer) / SF_MIB, bytes / SF_MIB,
                    "MiB");
    sf_indexer_close(indexer);
    return rc;
}

/* One table at a time, since all of them may not fit in memory. */
static bool write_merged(FILE *stream, const void *content)
{
    const indexing *job = content;
    uint32_t shards = job->dataset.spec->shards;
    bool written = sf_index_write_head(stream, job->dataset.shard_files, shards, job->entries);
    for (uint32_t shard = 0; written && shard < shards; shard++) {
        sf_index_entry entry;
        uint8_t *table;
        written = load_part(job, shard, &entry, &table) &&
                  fwrite(table, 1, entry.table_bytes, stream) == entry.table_bytes;
        free(table);
    }
    return written;
}

/* Also those that interrupted runs and older versions of the shards have left. */
static void remove_parts(const indexing *job)
{
    DIR *listing = opendir(job->folder);
    int fd = listing ? dirfd(listing) : -1;
    for (struct dirent *entry; fd >= 0 && (entry = readdir(listing));) {
        const char *dash = entry->d_name + strspn(entry->d_name, "0123456789");
        if (dash > entry->d_name && *dash == '-' && strspn(dash + 1, "0123456789abcdef") == 16)
            unlinkat(fd, entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    rmdir(job->folder);
}

static bool has_all_parts(const indexing *job)
{
    for (uint32_t shard = 0; shard < job->dataset.spec->shards; shard++) {
        if (!load_part(job, shard, &job->entries[shard], NULL))
            return false;
    }
    return true;
}

static int merge(indexing *job, sf_failure *failure)
{
    const sf_split *split = &job->io.open.feed.split;
    bool complete = has_all_parts(job);
    int rc = complete ? sf_fs_replace(job->output, write_merged, job, failure) : 0;
    /* Another process that finished at the same time may have merged and removed them. */
    if (split->world_size > 1 && (!complete || (rc < 0 && !has_all_parts(job))))
        return complain(0, "rank %" PRIu32 " has done its share; the last to finish writes %s",
                        split->rank, job->output);
    if (!complete)
        return sf_fail(failure, SF_CAUSE_SYSTEM, "a part has vanished from %s; run this again",
                       job->folder);
    if (rc < 0)
        return rc;
    remove_parts(job);
    job->is_merged = true;
    return 0;
}

static int run(indexing *job, sf_failure *failure)
{
    const sf_open_request *open = &job->io.open;
    /* The processes of a machine have no common pool, so they divide its bound. */
    uint32_t requests = (uint32_t)sf_max(open->feed.max_requests / open->feed.local_ranks, 1);
    job->to_scan = calloc(open->stream.shards, sizeof *job->to_scan);
    job->entries = calloc(open->stream.shards, sizeof *job->entries);
    if (!job->to_scan || !job->entries ||
        !sf_dataset_open(&job->dataset, &open->stream, 0,
                         (sf_tenant){.pool = job->io.pool, .max_requests = requests},
                         (sf_waker){direct_keep_turning, NULL}))
        return sf_fail_memory(failure);
    job->dataset.discovery.cache_folder = ""; /* an index has to be of the shards as they are now */
    int rc;
    while ((rc = sf_dataset_discovery(&job->dataset, failure)) == SF_PENDING)
        direct_wait_for_discovery(&job->io, &job->dataset);
    if (rc == 0)
        rc = scan_share(job, failure);
    return rc < 0 ? rc : merge(job, failure);
}

int indexing_run(const sf_settings *settings, const char *output, index_size *size,
                 sf_failure *failure)
{
    indexing job = {.output = output};
    *size = (index_size){0};
    if (snprintf(job.folder, sizeof job.folder, "%s.parts", output) >= PATH_MAX)
        return sf_fail(failure, SF_CAUSE_SETTING, "the index's name is too long");
    int rc = direct_open(&job.io, settings, failure);
    if (rc == 0)
        rc = run(&job, failure);
    for (; job.is_merged && size->shards < job.dataset.spec->shards; size->shards++)
        size->samples += job.entries[size->shards].samples;
    sf_dataset_close(&job.dataset);
    direct_close(&job.io);
    free(job.entries);
    free(job.to_scan);
    return rc;
}
