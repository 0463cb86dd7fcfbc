#include "bindings/cli/common/index_job.h"

#include "bindings/cli/common/local_io.h"
#include "bindings/cli/common/messages.h"
#include "io/index/fragments.h"

#include <inttypes.h>

typedef struct {
    const char *output;
    local_io io;
    sf_dataset dataset;
    sf_fragments fragments;
    bool *to_scan; /* for each shard: it is this rank's, and has no fragment yet */
    index_size *size;
} index_job;

static bool is_to_scan(void *owner, uint32_t shard)
{
    return ((index_job *)owner)->to_scan[shard];
}

static int save_fragment(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                         sf_failure *failure)
{
    int rc = sf_fragments_save(&((index_job *)owner)->fragments, shard, entry, table, failure);
    free(table);
    return rc;
}

static int scan_share(index_job *job, sf_failure *failure)
{
    const sf_split *split = &job->io.open.feed.split;
    uint32_t shards = job->dataset.spec->shards;
    uint64_t bytes = 0;
    for (uint32_t shard = split->rank; shard < shards; shard += split->world_size) {
        job->to_scan[shard] = !sf_fragments_has(&job->fragments, shard);
        bytes += job->to_scan[shard] ? sf_max(job->dataset.shard_files[shard].bytes, 1) : 0;
    }
    int rc = bytes > 0 ? sf_fragments_make_folder(&job->fragments, failure) : 0;
    if (rc < 0)
        return rc;
    sf_indexer *indexer = sf_indexer_start(&(sf_indexer_plan){
        .shards = job->dataset.shard_files,
        .count = shards,
        .wanted = is_to_scan,
        .made = save_fragment,
        .owner = job,
        .ended = job->dataset.waker,
        .records_content = true,
        .filter = job->fragments.filter,
    });
    if (!indexer)
        return sf_fail_memory(failure);
    while ((rc = sf_indexer_status(indexer, failure)) == SF_PENDING)
        local_io_wait(&job->io, "indexing", sf_indexer_progress(indexer) / SF_MIB, bytes / SF_MIB,
                      "MiB");
    sf_indexer_close(indexer);
    return rc;
}

static int merge(index_job *job, sf_failure *failure)
{
    const sf_split *split = &job->io.open.feed.split;
    int rc = sf_fragments_merge(&job->fragments, &job->size->samples, failure);
    if (rc == 0)
        job->size->shards = job->fragments.count;
    if (rc != SF_FRAGMENTS_MISSING)
        return rc;
    if (split->world_size > 1)
        return report(0, "rank %" PRIu32 " has done its share; the last to finish writes %s",
                      split->rank, job->output);
    return sf_fail(failure, SF_CAUSE_SYSTEM, "a part has vanished from %s; run this again",
                   job->fragments.folder);
}

static int run(index_job *job, sf_failure *failure)
{
    const sf_open_request *open = &job->io.open;
    /* The ranks on one machine share no request pool here, so each takes a part of max_requests. */
    uint32_t requests = (uint32_t)sf_max(open->feed.max_requests / open->feed.local_ranks, 1);
    job->to_scan = calloc(open->stream.shards, sizeof *job->to_scan);
    if (!job->to_scan ||
        !sf_dataset_open(&job->dataset, &open->stream, 0,
                         (sf_tenant){.pool = job->io.pool, .max_requests = requests},
                         (sf_waker){local_io_ignore_wake, NULL}))
        return sf_fail_memory(failure);
    job->dataset.discovery.cache.folder = ""; /* cached sizes may be stale */
    int rc;
    while ((rc = sf_dataset_discover(&job->dataset, failure)) == SF_PENDING)
        local_io_wait_for_discovery(&job->io, &job->dataset);
    if (rc == 0 && sf_dataset_container(&job->dataset) == SF_CONTAINER_PARQUET)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "%s is Parquet, which needs no index: its footers say where the rows lie",
                       sf_url_redact(job->dataset.shard_files->location).text);
    if (rc == 0)
        rc = sf_fragments_init(&job->fragments, job->output, job->dataset.shard_files,
                               open->stream.shards, job->dataset.filter, failure);
    if (rc == 0)
        rc = scan_share(job, failure);
    return rc < 0 ? rc : merge(job, failure);
}

int index_job_run(const sf_settings *settings, const char *output, index_size *size,
                  sf_failure *failure)
{
    index_job job = {.output = output, .size = size};
    *size = (index_size){0};
    int rc = local_io_open(&job.io, settings, failure);
    if (rc == 0)
        rc = run(&job, failure);
    sf_dataset_close(&job.dataset);
    local_io_close(&job.io);
    free(job.to_scan);
    return rc;
}
