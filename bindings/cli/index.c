/* shardfeed index. Each finished shard leaves a part, an index of its own, in a folder beside the
 * output. So a run can be interrupted and shared by several processes. Whoever finds all parts
 * there merges them. */
#include "bindings/cli/commands.h"
#include "bindings/cli/direct.h"
#include "bindings/cli/request.h"
#include "runtime/cache.h"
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
} indexing;

typedef struct {
    char text[PATH_MAX + 32];
} part_path;

/* A part of another version of the shard, or of another dataset, has another name. */
static part_path path_of(const indexing *job, uint32_t shard)
{
    const sf_source *source = &job->dataset.sources[shard];
    sf_url_label label = sf_url_redact(source->location); /* a signature may be new in each run */
    const char *name = sf_url_is_pipe(source->location) ? source->location : label.text;
    uint64_t key = sf_key_fold(sf_hash_text(name), source->version);
    part_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu32 "-%016" PRIx64, job->folder, shard, key);
    return path;
}

/* `table` may be NULL. Otherwise the caller frees it. */
static bool load_part(const indexing *job, uint32_t shard, sf_index_entry *entry, uint8_t **table)
{
    uint8_t *own = NULL;
    bool loaded = sf_index_load(path_of(job, shard).text,
                                &(sf_index){&job->dataset.sources[shard], 1, entry, &own});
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
    sf_index part = {&job->dataset.sources[shard], 1, &copy, &table};
    int rc = sf_disk_replace(path_of(job, shard).text, sf_index_write, &part, failure);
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
        bytes += job->to_scan[shard] ? sf_max(job->dataset.sources[shard].bytes, 1) : 0;
    }
    if (bytes > 0 && mkdir(job->folder, 0777) < 0 && errno != EEXIST)
        return sf_fail_errno(failure, errno, "cannot make the folder %s", job->folder);
    sf_indexer *indexer = sf_indexer_start(&(sf_indexer_plan){
        job->dataset.sources, shards, is_to_scan, save_part, job, job->dataset.waker, NULL});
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
    bool written = sf_index_write_head(stream, job->dataset.sources, shards, job->entries);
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

static int merge(const indexing *job, sf_failure *failure)
{
    const sf_split *split = &job->io.open.feed.split;
    bool complete = has_all_parts(job);
    int rc = complete ? sf_disk_replace(job->output, write_merged, job, failure) : 0;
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
    uint64_t samples = 0;
    for (uint32_t shard = 0; shard < job->dataset.spec->shards; shard++)
        samples += job->entries[shard].samples;
    return complain(0, "%s: %" PRIu64 " samples in %" PRIu32 " shards", job->output, samples,
                    job->dataset.spec->shards);
}

static int run(indexing *job, sf_failure *failure)
{
    const sf_open *open = &job->io.open;
    /* The processes of a machine have no common pool, so they divide its bound. */
    uint32_t requests = (uint32_t)sf_max(open->feed.max_requests / open->feed.local_ranks, 1);
    job->to_scan = calloc(open->stream.shards, sizeof *job->to_scan);
    job->entries = calloc(open->stream.shards, sizeof *job->entries);
    if (!job->to_scan || !job->entries ||
        !sf_dataset_open(&job->dataset, &open->stream, 0,
                         (sf_tenant){.pool = job->io.pool, .max_requests = requests},
                         (sf_waker){direct_keep_turning, NULL}))
        return sf_fail_memory(failure);
    job->dataset.survey.cache_folder = ""; /* an index has to be of the shards as they are now */
    int rc;
    while ((rc = sf_dataset_survey(&job->dataset, failure)) == SF_PENDING)
        direct_wait_for_survey(&job->io, &job->dataset);
    if (rc == 0)
        rc = scan_share(job, failure);
    direct_end_progress(&job->io);
    return rc < 0 ? rc : merge(job, failure);
}

/* `shardfeed index -o *.tar` would replace the first shard. */
static int check_output(indexing *job)
{
    if (!job->output)
        return complain(EXIT_USAGE, "name the index's file with -o FILE");
    if (strstr(job->output, "://"))
        return complain(EXIT_USAGE, "-o takes a local file; upload it afterwards");
    if (snprintf(job->folder, sizeof job->folder, "%s.parts", job->output) >= PATH_MAX)
        return complain(EXIT_USAGE, "the name after -o is too long");
    struct stat info;
    if (stat(job->output, &info) < 0)
        return 0;
    size_t bytes = 0;
    uint8_t *start =
        S_ISREG(info.st_mode) ? sf_disk_read(job->output, SF_INDEX_PREAMBLE_BYTES, &bytes) : NULL;
    bool is_other =
        S_ISDIR(info.st_mode) || (start && bytes > 0 && !sf_index_is_meant(start, bytes));
    free(start);
    return is_other
               ? complain(EXIT_USAGE, "%s exists and is no index, so it is left alone", job->output)
               : 0;
}

int command_index(int argc, char **argv)
{
    indexing job = {0};
    const flag flags[] = {
        {"-o", FLAG_TEXT, &job.output, "FILE", "to write", false},
        {"--output", FLAG_TEXT, &job.output, "FILE", "the same", false},
        {0},
    };
    const command_line line = {
        "index [FLAGS] URLS... -o FILE",
        "Scan the shards and write their index. An interrupted run continues. Under torchrun or "
        "srun each process takes a share, and FILE has to be on a shared file system.",
        "index 'http://host/train-{0000..1023}.tar' -o train.index",
        {flags}};
    request r = {.settings.batch_size = 1};
    int status = request_parse(&r, line, REQUEST_ACCESS | REQUEST_RANK, argc, argv);
    if (status == FLAGS_PARSED && (status = check_output(&job)) == 0) {
        sf_failure failure;
        int rc = direct_open(&job.io, &r.settings, &failure);
        if (rc == 0)
            rc = run(&job, &failure);
        status = rc < 0 ? complain_of_failure(&failure) : 0;
        sf_dataset_close(&job.dataset);
        direct_close(&job.io);
    }
    free(job.entries);
    free(job.to_scan);
    request_free(&r);
    return status;
}
