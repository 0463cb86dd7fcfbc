/* The shards are scanned as for an index, except that a shard's failure does not stop the others.
 */
#include "bindings/cli/commands/verify.h"

#include "bindings/cli/common/json_line.h"
#include "bindings/cli/common/local_io.h"
#include "bindings/cli/common/messages.h"
#include "bindings/cli/common/progress.h"
#include "bindings/cli/common/settings_flags.h"

#include <inttypes.h>

typedef struct {
    bool is_done;
    sf_failure *failure; /* from malloc, and freed once printed; NULL for a valid shard */
} outcome;

typedef struct {
    bool json;
    local_io io;
    sf_dataset dataset;
    outcome *outcomes;
    uint32_t done, printed, bad;
    uint64_t samples;
} verify_job;

static void print_failure(verify_job *job, uint32_t shard, const sf_failure *failure)
{
    progress_clear();
    sf_url_label name = sf_url_redact(job->dataset.shard_files[shard].location);
    if (!job->json ||
        !json_print_line(json_pack("{s:o, s:b, s:o}", "shard", sf_json_text(name.text), "damaged",
                                   failure->error_class == SF_CLASS_DAMAGE, "message",
                                   sf_json_text(failure->text))))
        puts(failure->text);
    fflush(stdout);
}

/* Failures are printed in the order of the shards, not as the scans end, so that the output of two
 * runs can be compared. */
static void finish_shard(verify_job *job, uint32_t shard)
{
    job->outcomes[shard].is_done = true;
    job->done++;
    for (; job->printed < job->dataset.spec->shards && job->outcomes[job->printed].is_done;
         job->printed++) {
        outcome *next = &job->outcomes[job->printed];
        if (next->failure)
            print_failure(job, job->printed, next->failure);
        free(next->failure);
        next->failure = NULL;
    }
}

static int on_valid(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                    sf_failure *failure)
{
    (void)failure;
    verify_job *job = owner;
    free(table);
    job->samples += entry->samples;
    finish_shard(job, shard);
    return 0;
}

static void on_failed(void *owner, uint32_t shard, const sf_failure *failure)
{
    verify_job *job = owner;
    sf_failure *kept = job->outcomes[shard].failure = malloc(sizeof *kept);
    if (kept)
        *kept = *failure;
    else
        print_failure(job, shard, failure);
    job->bad++;
    finish_shard(job, shard);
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
    sf_indexer *indexer = sf_indexer_start(&(sf_indexer_plan){
        job->dataset.shard_files, shards, NULL, on_valid, job, waker, on_failed, false});
    if (!indexer)
        return sf_fail_memory(failure);
    int rc;
    while ((rc = sf_indexer_status(indexer, failure)) == SF_PENDING)
        local_io_wait(&job->io, "verifying", job->done, shards, "shards");
    sf_indexer_close(indexer);
    for (uint32_t shard = 0; shard < shards; shard++)
        free(job->outcomes[shard].failure);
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
        "Check every header and compressed frame, and print the first fault of each shard that has "
        "one. The status is 1 if any has.",
        "verify 'http://host/train-{0000..1023}.tar'",
        {flags}};
    cli_settings parsed = {.settings.batch_size = 1};
    int status = cli_settings_parse(&parsed, line, SETTINGS_ACCESS, argc, argv);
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
