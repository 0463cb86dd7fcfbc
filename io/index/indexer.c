#include "io/index/indexer.h"

#include "io/index/index_table.h"
#include "io/locations/url.h"
#include "io/shard/fingerprinter.h"
#include "io/shard/window_load.h"

/* A separate request for the next header costs a round trip, in which about this many bytes would
 * have arrived. */
#define REMOTE_BRIDGE_BYTES SF_MIB
#define REMOTE_HOP_BYTES (4 * SF_MIB)
#define LOCAL_HOP_BYTES (256 * SF_KIB)

enum {
    MAX_AT_ONCE = 64,
    DEADLINE_MS = 2000, /* This lets the trainers' requests go first. */
};

typedef struct {
    sf_indexer *indexer;
    uint32_t shard;
    sf_shard *shard_file; /* The job holds it, so that the fingerprint can use the scan's spool. */
    sf_load *load;
    sf_fingerprinter *fingerprinter;
    sf_index_entry entry;
    sf_table_writer writer;
    sf_adjacency adjacency;
} job;

struct sf_indexer {
    sf_indexer_plan plan;
    uint32_t next, running;
    uint64_t done_bytes;
    sf_failure failure;
    job jobs[MAX_AT_ONCE];
};

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure);

static int start_next(sf_indexer *indexer, job *free_job)
{
    const sf_indexer_plan *plan = &indexer->plan;
    while (indexer->next < plan->count && plan->wanted && !plan->wanted(plan->owner, indexer->next))
        indexer->next++;
    if (indexer->next == plan->count)
        return 0;
    *free_job = (job){.indexer = indexer, .shard = indexer->next++};
    sf_shard *shard_file = &plan->shards[free_job->shard];
    sf_shard_hold(free_job->shard_file = shard_file);
    free_job->writer.unit_bytes = sf_shard_format(shard_file)->unit_bytes;
    free_job->writer.has_rows = sf_container_has_rows(shard_file->type.container);
    bool local = sf_url_is_file(shard_file->location);
    free_job->load = sf_load_start(&(sf_load_plan){
        .shard = shard_file,
        .scan = &(sf_scan_plan){.min_bytes = UINT64_MAX,
                                .filter = plan->filter,
                                .adjacency = &free_job->adjacency,
                                .observe = sf_table_observe,
                                .observer = &free_job->writer},
        .hop_bytes = local ? LOCAL_HOP_BYTES : REMOTE_HOP_BYTES,
        .bridge_bytes = local ? 0 : REMOTE_BRIDGE_BYTES,
        .deadline_ms = sf_now_ms() + DEADLINE_MS,
        .done = on_scanned,
        .owner = free_job,
    });
    indexer->running += free_job->load != NULL;
    return free_job->load ? 0 : sf_fail_memory(&indexer->failure);
}

static void clear_job(job *own)
{
    sf_load_cancel(own->load);
    sf_fingerprinter_cancel(own->fingerprinter);
    if (own->shard_file)
        sf_shard_release(own->shard_file);
    own->load = NULL;
    own->fingerprinter = NULL;
    own->shard_file = NULL;
    sf_table_writer_free(&own->writer);
    sf_adjacency_free(&own->adjacency);
}

static void stop_all(sf_indexer *indexer)
{
    for (job *each = indexer->jobs; each < indexer->jobs + MAX_AT_ONCE; each++)
        clear_job(each);
    indexer->running = 0;
}

static void hand_over(sf_indexer *indexer, job *done)
{
    sf_table_writer *writer = &done->writer;
    if (!sf_table_finish(writer) ||
        !sf_table_write_frames(writer, &done->shard_file->decoding.frames)) {
        sf_failure_set(&indexer->failure, SF_CAUSE_SYSTEM, "out of memory");
        return;
    }
    sf_index_entry entry = done->entry;
    entry.shard_bytes = done->shard_file->bytes;
    entry.decoded_bytes = done->shard_file->decoded_bytes;
    entry.samples = writer->samples;
    entry.table_bytes = writer->bytes;
    entry.table_checksum = sf_index_checksum(writer->table, writer->bytes);
    uint8_t *table = writer->table;
    writer->table = NULL;
    clear_job(done);
    indexer->done_bytes += entry.shard_bytes;
    indexer->plan.made(indexer->plan.owner, done->shard, &entry, table, &indexer->failure);
}

static void end_job(job *done, const sf_failure *failure)
{
    sf_indexer *indexer = done->indexer;
    indexer->running--;
    if (!failure) {
        hand_over(indexer, done);
    } else if (indexer->plan.failed) {
        clear_job(done);
        indexer->plan.failed(indexer->plan.owner, done->shard, failure);
    } else {
        indexer->failure = *failure;
    }
    if (indexer->failure.cause || start_next(indexer, done) < 0)
        stop_all(indexer);
    if (indexer->running == 0)
        sf_wake(indexer->plan.ended);
}

static void on_fingerprint(void *owner, const sf_fingerprinter_result *result,
                           const sf_failure *failure)
{
    job *own = owner;
    own->fingerprinter = NULL;
    if (!failure) {
        own->entry.content.fingerprint = result->fingerprint;
        /* A tar may end in a header that is no member's, such as a global pax header. */
        if (result->has_further_member)
            own->entry.content.members_end = 0;
    }
    end_job(own, failure);
}

static void start_fingerprint(job *own)
{
    sf_shard_content *content = &own->entry.content;
    content->members_end = sf_shard_is_compressed(own->shard_file) ? 0 : own->writer.members_end;
    own->fingerprinter = sf_fingerprinter_start(&(sf_fingerprinter_plan){
        .shard = own->shard_file,
        .members_end = content->members_end,
        .deadline_ms = sf_now_ms(),
        .done = on_fingerprint,
        .owner = own,
    });
    if (!own->fingerprinter) {
        sf_failure failure;
        sf_failure_set(&failure, SF_CAUSE_SYSTEM, "out of memory");
        end_job(own, &failure);
    }
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    job *own = owner;
    own->load = NULL;
    if (!failure) {
        free(result->scan.spans);
        own->entry.is_damaged = result->is_damaged;
        own->entry.starts_damaged = result->scan.starts_damaged;
        own->entry.filter_hash = sf_filter_hash(own->indexer->plan.filter);
        own->entry.filter_paths = result->scan.filter_paths;
    }
    if (!failure && own->indexer->plan.records_content)
        start_fingerprint(own);
    else
        end_job(own, failure);
}

sf_indexer *sf_indexer_start(const sf_indexer_plan *plan)
{
    sf_indexer *indexer = calloc(1, sizeof *indexer);
    if (!indexer)
        return NULL;
    indexer->plan = *plan;
    uint64_t at_once = sf_min(plan->shards->tenant->max_requests, MAX_AT_ONCE);
    for (size_t i = 0; i < at_once && !indexer->failure.cause; i++) {
        if (start_next(indexer, &indexer->jobs[i]) < 0)
            stop_all(indexer);
    }
    return indexer;
}

int sf_indexer_status(const sf_indexer *indexer, sf_failure *failure)
{
    if (indexer->failure.cause)
        *failure = indexer->failure;
    return indexer->running ? SF_PENDING : indexer->failure.cause;
}

uint64_t sf_indexer_progress(const sf_indexer *indexer)
{
    uint64_t bytes = indexer->done_bytes;
    for (size_t i = 0; i < MAX_AT_ONCE; i++)
        bytes += sf_min(indexer->jobs[i].writer.latest_start,
                        indexer->plan.shards[indexer->jobs[i].shard].bytes);
    return bytes;
}

void sf_indexer_close(sf_indexer *indexer)
{
    if (indexer)
        stop_all(indexer);
    free(indexer);
}
