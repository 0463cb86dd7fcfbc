/* Tars are scanned as for an index, except that a shard's failure does not stop the others. */
#include "bindings/cli/commands/verify.h"

#include "bindings/cli/commands/row_check.h"
#include "bindings/cli/common/json_line.h"
#include "bindings/cli/common/local_io.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/common/progress.h"
#include "bindings/cli/common/settings_flags.h"

#include <inttypes.h>

enum {
    MAX_FAULTS = 10000, /* that are listed for one shard */
    MAX_SNIFFED_SHARDS = 16,
};

typedef struct {
    char *text;
    bool is_damage;
} fault;

typedef struct {
    bool is_done;
    fault *faults; /* freed once they are printed */
    size_t listed, capacity;
    uint64_t count;
} outcome;

typedef struct {
    bool json;
    local_io io;
    sf_dataset dataset;
    sf_format_search search;
    outcome *outcomes;
    uint32_t done, printed, bad;
    uint64_t samples;
} verify_job;

static void print_fault(const verify_job *job, uint32_t shard, fault found)
{
    progress_clear();
    sf_url_label name = sf_url_redact(job->dataset.shard_files[shard].location);
    if (!job->json ||
        !json_print_line(json_pack("{s:o, s:b, s:o}", "shard", sf_json_text(name.text), "damaged",
                                   found.is_damage, "message", sf_json_text(found.text))))
        puts(found.text);
}

static void free_faults(outcome *own)
{
    for (size_t i = 0; i < own->listed; i++)
        free(own->faults[i].text);
    free(own->faults);
    *own = (outcome){0};
}

static void print_outcome(const verify_job *job, uint32_t shard)
{
    const outcome *own = &job->outcomes[shard];
    for (size_t i = 0; i < own->listed; i++)
        print_fault(job, shard, own->faults[i]);
    if (own->count > own->listed) {
        sf_failure rest;
        sf_failure_set(&rest, SF_CAUSE_DATA, "%s: %" PRIu64 " further faults are not listed",
                       sf_url_redact(job->dataset.shard_files[shard].location).text,
                       own->count - own->listed);
        print_fault(job, shard, (fault){rest.text, true});
    }
    fflush(stdout);
}

static bool note_fault(void *owner, uint32_t shard, const sf_failure *failure)
{
    outcome *own = &((verify_job *)owner)->outcomes[shard];
    if (++own->count > MAX_FAULTS)
        return true;
    fault found = {strdup(failure->text), failure->error_class == SF_CLASS_DAMAGE};
    if (!found.text ||
        !sf_vector_reserve(&own->faults, &own->capacity, own->listed + 1, sizeof found)) {
        free(found.text);
        return false;
    }
    own->faults[own->listed++] = found;
    return true;
}

/* Faults are printed in the order of the shards, not as the scans end, so that the output of two
 * runs can be compared. */
static void finish_shard(void *owner, uint32_t shard, uint64_t samples)
{
    verify_job *job = owner;
    outcome *own = &job->outcomes[shard];
    own->is_done = true;
    job->done++;
    job->bad += own->count > 0;
    job->samples += own->count > 0 ? 0 : samples;
    for (; job->printed < job->dataset.spec->shards && job->outcomes[job->printed].is_done;
         job->printed++) {
        print_outcome(job, job->printed);
        free_faults(&job->outcomes[job->printed]);
    }
}

static int on_valid_tar(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                        sf_failure *failure)
{
    (void)failure;
    free(table);
    finish_shard(owner, shard, entry->samples);
    return 0;
}

/* A fault that there is no memory for is still counted. */
static void on_failed_tar(void *owner, uint32_t shard, const sf_failure *failure)
{
    note_fault(owner, shard, failure);
    finish_shard(owner, shard, 0);
}

static int check_tars(verify_job *job, sf_failure *failure)
{
    uint32_t shards = job->dataset.spec->shards;
    sf_indexer *indexer = sf_indexer_start(&(sf_indexer_plan){
        .shards = job->dataset.shard_files,
        .count = shards,
        .made = on_valid_tar,
        .owner = job,
        .ended = job->dataset.waker,
        .failed = on_failed_tar,
    });
    sf_format_search_stop(&job->search);
    if (!indexer)
        return sf_fail_memory(failure);
    int rc;
    while ((rc = sf_indexer_status(indexer, failure)) == SF_PENDING)
        local_io_wait(&job->io, "verifying", job->done, shards, "shards");
    sf_indexer_close(indexer);
    return rc;
}

static void on_probed(void *owner, const sf_failure *failure)
{
    *(int *)owner = failure ? failure->cause : 0;
}

/* Returns SF_CONTAINER_UNKNOWN if the shard is empty or cannot be read. */
static sf_container sniff(verify_job *job, sf_shard *shard)
{
    int rc = SF_PENDING;
    sf_probe *probe = sf_probe_open(shard, 1, SF_PROBE_UNPINNED, 0, on_probed, &rc);
    while (probe && rc == SF_PENDING)
        local_io_wait(&job->io, "verifying", 0, job->dataset.spec->shards, "shards");
    sf_probe_close(probe);
    if (rc != 0 || (shard->pinned && shard->bytes == 0))
        return SF_CONTAINER_UNKNOWN;
    sf_format_search_stop(&job->search);
    job->search = (sf_format_search){.shards = shard, .count = 1, .waker = job->dataset.waker};
    while ((rc = sf_format_search_run(&job->search, &(sf_failure){0})) == SF_PENDING)
        local_io_wait(&job->io, "verifying", 0, job->dataset.spec->shards, "shards");
    sf_container found = shard->type.container;
    shard->type.container = SF_CONTAINER_UNKNOWN;
    return rc == 0 || sf_container_has_rows(found) ? found : SF_CONTAINER_UNKNOWN;
}

/* A dataset's discovery would stop at the first shard that is missing. */
static int find_format(verify_job *job, sf_failure *failure)
{
    sf_shard *shards = job->dataset.shard_files;
    uint32_t count = job->dataset.spec->shards;
    int rc = sf_format_search_names(&(sf_format_search){.shards = shards, .count = count}, failure);
    if (rc < 0 || shards->type.container != SF_CONTAINER_UNKNOWN)
        return rc;
    sf_container found = SF_CONTAINER_UNKNOWN;
    for (uint32_t i = 0; i < sf_min(count, MAX_SNIFFED_SHARDS) && found == SF_CONTAINER_UNKNOWN;
         i++)
        found = sniff(job, &shards[i]);
    for (uint32_t i = 0; i < count; i++) {
        shards[i].type.container = found == SF_CONTAINER_UNKNOWN ? SF_CONTAINER_TAR : found;
        sf_shard_judge_format(&shards[i]);
    }
    return 0;
}

static int run(verify_job *job, sf_failure *failure)
{
    const sf_open_request *open = &job->io.open;
    const sf_waker waker = {local_io_ignore_wake, NULL};
    const sf_tenant tenant = {.pool = job->io.pool, .max_requests = open->feed.max_requests};
    uint32_t shards = open->stream.shards;
    job->outcomes = calloc(shards, sizeof *job->outcomes);
    if (!job->outcomes || !sf_dataset_open(&job->dataset, &open->stream, 0, tenant, waker))
        return sf_fail_memory(failure);
    job->dataset.tenant.spooling.max_idle_bytes = job->dataset.anonymous.spooling.max_idle_bytes =
        0;
    int rc = find_format(job, failure);
    if (rc == 0 && sf_container_has_rows(sf_dataset_container(&job->dataset)))
        rc = row_check_run(&job->io, &job->dataset,
                           (row_check_listener){note_fault, finish_shard, job}, failure);
    else if (rc == 0)
        rc = check_tars(job, failure);
    sf_format_search_stop(&job->search);
    for (uint32_t shard = 0; shard < shards; shard++)
        free_faults(&job->outcomes[shard]);
    return rc;
}

static int print_totals(const verify_job *job)
{
    if (job->bad == 0)
        return report(0, "all %" PRIu32 " shards are valid, with %" PRIu64 " samples", job->done,
                      job->samples);
    return report(EXIT_FAILURE,
                  "%" PRIu32 " of %" PRIu32 " shards are damaged or cannot be read; the others "
                  "have %" PRIu64 " samples",
                  job->bad, job->done, job->samples);
}

int command_verify(int argc, char **argv)
{
    verify_job job = {0};
    const flag flags[] = {
        {"--json", FLAG_SWITCH, &job.json, NULL, "print each as an object on a line", false},
        {0},
    };
    const command_line line = {
        "verify [FLAGS] URLS...",
        "Check every header, compressed frame, page and line. Print a tar's first fault, and every "
        "damaged row group or line. The status is 1 if there is any.",
        "verify 'http://host/train-{0000..1023}.tar'",
        {flags}};
    cli_settings parsed = {.settings.batch_size = 1};
    int status = cli_settings_parse(&parsed, line, SETTINGS_ACCESS | SETTINGS_FIELDS, argc, argv);
    if (status == FLAGS_PARSED) {
        sf_failure failure;
        int rc = local_io_open(&job.io, &parsed.settings, &failure);
        if (rc == 0)
            rc = run(&job, &failure);
        status = rc < 0 ? report_failure(&failure) : print_totals(&job);
        sf_dataset_close(&job.dataset);
        local_io_close(&job.io);
    }
    free(job.outcomes);
    cli_settings_free(&parsed);
    return status;
}
