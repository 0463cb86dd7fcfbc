#include "io/index/indexer.h"

#include "io/index/index_table.h"
#include "io/load.h"
#include "io/locations/url.h"

/* A request for the next header costs a round trip, in which about this much would have come. */
#define REMOTE_BRIDGE_BYTES SF_MIB
#define REMOTE_HOP_BYTES (4 * SF_MIB)
#define LOCAL_HOP_BYTES (256 * SF_KIB)

enum {
    MOST_AT_ONCE = 64,
    DEADLINE_MS = 2000, /* trainers go first */
};

typedef struct {
    sf_indexer *indexer;
    uint32_t shard;
    sf_load *load;
    sf_table_writer writer;
    sf_strays strays;
} job;

struct sf_indexer {
    sf_indexer_plan plan;
    uint32_t next, running;
    uint64_t done_bytes;
    sf_failure failure;
    job jobs[MOST_AT_ONCE];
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
    sf_source *source = &plan->shards[free_job->shard];
    bool local = sf_url_is_file(source->location);
    free_job->load = sf_load_start(&(sf_load_plan){
        .source = source,
        .scan = &(sf_scan_plan){.min_bytes = UINT64_MAX,
                                .strays = &free_job->strays,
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
    own->load = NULL;
    sf_table_writer_free(&own->writer);
    sf_strays_free(&own->strays);
}

static void stop_all(sf_indexer *indexer)
{
    for (job *each = indexer->jobs; each < indexer->jobs + MOST_AT_ONCE; each++)
        clear_job(each);
    indexer->running = 0;
}

static int hand_over(sf_indexer *indexer, job *done, const sf_load_result *result)
{
    sf_table_writer *writer = &done->writer;
    if (!sf_table_finish(writer))
        return sf_fail_memory(&indexer->failure);
    const sf_source *shard = &indexer->plan.shards[done->shard];
    sf_strays_free(&done->strays);
    sf_index_entry entry = {
        .shard_bytes = shard->bytes,
        .tar_bytes = shard->tar_bytes,
        .samples = writer->samples,
        .table_bytes = writer->bytes,
        .table_checksum = sf_index_checksum(writer->table, writer->bytes),
        .is_damaged = result->is_damaged,
        .starts_damaged = result->scan.starts_damaged,
    };
    uint8_t *table = writer->table;
    writer->table = NULL;
    sf_table_writer_free(writer);
    indexer->done_bytes += entry.shard_bytes;
    return indexer->plan.made(indexer->plan.owner, done->shard, &entry, table, &indexer->failure);
}

static void on_scanned(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    job *done = owner;
    sf_indexer *indexer = done->indexer;
    done->load = NULL;
    indexer->running--;
    if (!failure) {
        free(result->scan.spans);
        hand_over(indexer, done, result);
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

sf_indexer *sf_indexer_start(const sf_indexer_plan *plan)
{
    sf_indexer *indexer = calloc(1, sizeof *indexer);
    if (!indexer)
        return NULL;
    indexer->plan = *plan;
    uint64_t at_once = sf_min(plan->shards->tenant->max_requests, MOST_AT_ONCE);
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
    for (size_t i = 0; i < MOST_AT_ONCE; i++)
        bytes += sf_min(indexer->jobs[i].writer.latest_header,
                        indexer->plan.shards[indexer->jobs[i].shard].bytes);
    return bytes;
}

void sf_indexer_close(sf_indexer *indexer)
{
    if (indexer)
        stop_all(indexer);
    free(indexer);
}
