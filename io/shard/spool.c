#include "io/shard/spool.h"

#include "io/cache/spool_writer.h"
#include "io/shard/layer.h"

#include <errno.h>
#include <stdlib.h>

#define DECODED_STEP_BYTES (256 * SF_KIB)
/* A spool stops filling while this much waits for the disk. */
#define MAX_QUEUED_BYTES SF_MIB

struct sf_spool {
    sf_shard *shard;
    sf_reader *next;
    uint32_t holders; /* its owner and its readings */
    sf_spool_writer *writer;
    bool is_decoded, is_filling, has_ended;
    uint64_t start, end, goal; /* `end` includes what has yet to be written */
    uint64_t idle_bytes;       /* that this spool has added to the tenant's count */
    sf_link waiting;
    sf_request fill;
    uint8_t *step; /* for decoded bytes on their way */
    sf_failure failure;
};

typedef struct {
    sf_link link;
    sf_spool *spool;
    sf_request *request;
    sf_spool_writer *writer;

    /* The job uses only these, since it may outlive the request and the spool. */
    sf_job job;
    const sf_spool_file *file;
    sf_lent_buffer lent;
    uint64_t offset, bytes;
    int number;
} reading;

static void on_written(void *owner);

static sf_spool *open_spool(sf_shard *shard, bool is_decoded, uint64_t start, uint64_t goal,
                            sf_reader *next)
{
    sf_spool *spool = malloc(sizeof *spool);
    if (!spool)
        return NULL;
    *spool = (sf_spool){.shard = shard,
                        .next = next,
                        .holders = 1,
                        .is_decoded = is_decoded,
                        .start = start,
                        .end = start,
                        .goal = goal};
    sf_list_init(&spool->waiting);
    spool->writer = sf_spool_writer_open(shard->tenant->pool, shard->tenant->spooling.folder,
                                         (sf_waker){on_written, spool});
    if (spool->writer)
        return spool;
    free(spool);
    return NULL;
}

sf_spool *sf_spool_open_stored(sf_shard *shard, sf_reader *next)
{
    return open_spool(shard, false, 0, SF_UNSIZED, next);
}

sf_spool *sf_spool_open_decoded(sf_shard *shard, uint64_t start, uint64_t goal, sf_reader *next)
{
    return open_spool(shard, true, start, goal, next);
}

sf_spool *sf_spool_open_written(sf_shard *shard, uint64_t start)
{
    sf_spool *spool = open_spool(shard, true, start, start, NULL);
    if (spool)
        spool->has_ended = true;
    return spool;
}

static void release(sf_spool *spool)
{
    if (--spool->holders > 0)
        return;
    sf_request_cancel(&spool->fill);
    spool->shard->tenant->spooling.idle_bytes -= spool->idle_bytes;
    sf_spool_writer_close(spool->writer);
    free(spool->step);
    free(spool);
}

sf_spool *sf_spool_share(sf_spool *spool)
{
    if (spool)
        spool->holders++;
    return spool;
}

void sf_spool_disown(sf_spool **spool)
{
    sf_spool *owned = *spool;
    *spool = NULL;
    if (owned)
        release(owned);
}

/* Whether an idle spool may be kept. Under a shuffle, keeping the first spools that fit gets more
 * hits than keeping the latest. */
static bool may_stay(sf_spool *spool)
{
    sf_tenant *tenant = spool->shard->tenant;
    uint64_t bytes = sf_max(spool->end, spool->shard->bytes);
    if (spool->failure.cause || spool->end == 0)
        return false;
    if (bytes == spool->idle_bytes)
        return true;
    uint64_t all = tenant->spooling.idle_bytes - spool->idle_bytes + bytes;
    sf_spool_progress progress = sf_spool_writer_progress(spool->writer);
    /* The free space is not known before the first write has ended, which asks again. */
    if (progress.written_bytes == 0 && all <= tenant->spooling.max_idle_bytes)
        return true;
    if (all > tenant->spooling.max_idle_bytes || all > progress.free_bytes)
        return false;
    tenant->spooling.idle_bytes = all;
    spool->idle_bytes = bytes;
    return true;
}

void sf_spools_tidy(sf_shard *shard)
{
    if (shard->holders > 0)
        return;
    if (shard->spools.decoded && shard->spools.decoded->holders == 1 &&
        !may_stay(shard->spools.decoded))
        sf_spool_disown(&shard->spools.decoded);
    if (shard->spools.stored && shard->spools.stored->holders == 1 &&
        !shard->decoding.decompressors && !may_stay(shard->spools.stored))
        sf_spool_disown(&shard->spools.stored);
}

static void append(sf_spool *spool, const uint8_t *data, uint64_t bytes)
{
    sf_spool_writer_append(spool->writer, data, bytes);
    spool->end += bytes;
}

static bool is_behind(const sf_spool *spool)
{
    return sf_spool_writer_progress(spool->writer).queued_bytes >= MAX_QUEUED_BYTES;
}

static void fail_to_write(sf_spool *spool, sf_spool_progress progress)
{
    const char *remedy =
        progress.error == EMFILE  ? "raise ulimit -n"
        : progress.error == EFBIG ? "raise ulimit -f"
        : spool->is_decoded
            ? "point SHARDFEED_CACHE to a larger disk, or use fewer lanes or more memory"
            : "point SHARDFEED_CACHE to a larger disk, or use fewer lanes";
    sf_failure_set(&spool->failure, SF_CAUSE_SYSTEM, "%s: cannot keep its bytes in %.300s: %s; %s",
                   sf_url_redact(spool->shard->location).text, progress.folder,
                   strerror(progress.error), remedy);
    sf_request_cancel(&spool->fill);
    spool->is_filling = false;
}

int sf_spool_write(sf_spool *spool, const uint8_t *data, uint64_t bytes, sf_failure *failure)
{
    append(spool, data, bytes);
    if (spool->failure.cause)
        *failure = spool->failure;
    return spool->failure.cause;
}

void sf_spool_seed(sf_spool *spool, const uint8_t *data, uint64_t bytes)
{
    append(spool, data, bytes);
}

static sf_thread_pool *thread_pool_of(const sf_spool *spool)
{
    return sf_pool_disk_thread_pool(spool->shard->tenant->pool);
}

/* Start a read once its bytes are there. Even an empty read goes through the thread pool, so that
 * no callback runs from inside this function. */
static void serve(sf_spool *spool, reading *read)
{
    const sf_request *request = read->request;
    sf_spool_progress progress = sf_spool_writer_progress(spool->writer);
    uint64_t end = spool->start + progress.written_bytes;
    bool is_final = (spool->has_ended || spool->failure.cause) &&
                    (end == spool->end || (progress.error && spool->failure.cause));
    if (request->offset + request->bytes > end && !is_final)
        return;
    read->bytes = sf_min(request->bytes, end - sf_min(request->offset, end));
    sf_link_remove(&read->link);
    sf_thread_pool_submit(thread_pool_of(spool), &read->job);
}

static void serve_all(sf_spool *spool)
{
    SF_LIST_EACH(reading, read, &spool->waiting)
        serve(spool, read);
}

static int take_stored(sf_request *fill, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    (void)failure;
    append(fill->owner, data, bytes);
    return is_behind(fill->owner) ? SF_PENDING : 0;
}

static void fill_more(sf_spool *spool);

/* This may free the spool. */
static void proceed(sf_spool *spool)
{
    fill_more(spool);
    serve_all(spool);
    if (!spool->is_filling) {
        free(spool->step);
        spool->step = NULL;
        sf_spools_tidy(spool->shard);
    }
}

static void on_written(void *owner)
{
    sf_spool *spool = owner;
    sf_spool_progress progress = sf_spool_writer_progress(spool->writer);
    if (progress.error && !spool->failure.cause)
        fail_to_write(spool, progress);
    if (spool->is_filling && !spool->is_decoded && !is_behind(spool))
        sf_request_resume(&spool->fill);
    proceed(spool);
}

static void on_filled(sf_request *fill, const sf_failure *failure)
{
    sf_spool *spool = fill->owner;
    spool->is_filling = false;
    if (failure) {
        spool->failure = *failure;
    } else {
        append(spool, spool->step, spool->is_decoded ? fill->received : 0);
        spool->has_ended = !spool->is_decoded || fill->received < fill->bytes;
    }
    proceed(spool);
}

static void fill_more(sf_spool *spool)
{
    if (spool->is_filling || spool->has_ended || spool->failure.cause ||
        spool->end >= spool->goal || is_behind(spool))
        return;
    if (spool->is_decoded && !spool->step && !(spool->step = malloc(DECODED_STEP_BYTES))) {
        sf_failure_set(&spool->failure, SF_CAUSE_SYSTEM, "out of memory");
        return;
    }
    spool->is_filling = true;
    spool->fill = (sf_request){
        .shard = spool->shard,
        .offset = spool->end,
        .bytes = sf_min(spool->goal - spool->end, DECODED_STEP_BYTES),
        .buffer = spool->step,
        .deadline_ms = spool->fill.deadline_ms,
        .owner = spool,
        .done = on_filled,
        .kind = spool->is_decoded ? SF_REQUEST_RANGE : SF_REQUEST_ALL,
        .sink = spool->is_decoded ? NULL : take_stored,
        .decode.likely_bytes = spool->goal - spool->end,
    };
    spool->next(&spool->fill);
}

static void read_file(sf_job *job)
{
    reading *read = SF_CONTAINER(job, reading, job);
    if (!sf_spool_file_read(read->file, &read->lent, read->bytes, read->offset))
        read->number = errno;
}

static void free_reading(sf_job *job)
{
    reading *read = SF_CONTAINER(job, reading, job);
    sf_spool_writer_return_file(read->writer);
    free(read);
}

static void end_reading(sf_request *request)
{
    reading *read = request->holder;
    sf_spool *spool = read->spool;
    sf_lent_buffer_take_back(&read->lent);
    sf_link_remove(&read->link);
    if (sf_thread_pool_try_cancel(thread_pool_of(spool), &read->job))
        free_reading(&read->job);
    else
        read->job.done = free_reading;
    release(spool);
    sf_spools_tidy(request->shard);
}

static void on_read(sf_job *job)
{
    reading *read = SF_CONTAINER(job, reading, job);
    const sf_spool *spool = read->spool;
    sf_request *request = read->request;
    sf_shard *shard = request->shard;
    bool is_short = read->bytes < request->bytes;
    sf_failure failure = is_short ? spool->failure : (sf_failure){0};
    if (read->number)
        sf_failure_set_errno(&failure, read->number, "read from a spool in %.300s",
                             sf_spool_writer_progress(spool->writer).folder);
    if (!failure.cause && is_short && !spool->is_decoded && sf_shard_is_plain(shard) &&
        !shard->pinned)
        sf_shard_found_end(shard, spool->end, &failure);
    if (!failure.cause)
        sf_request_advance(request, read->bytes);
    end_reading(request);
    sf_request_finish(request, failure.cause ? &failure : NULL);
}

void sf_spool_read(sf_spool *spool, sf_request *request)
{
    reading *read = spool ? malloc(sizeof *read) : NULL;
    if (!read) {
        sf_request_fail_for_memory(request);
        return;
    }
    *read = (reading){
        .job = {.run = read_file, .done = on_read, .deadline_ms = request->deadline_ms},
        .spool = spool,
        .request = request,
        .writer = spool->writer,
        .file = sf_spool_writer_lend_file(spool->writer),
        .lent = sf_lent_buffer_of(request->buffer),
        .offset = request->offset - spool->start,
    };
    request->received = 0;
    request->holder = read;
    request->cancel = end_reading;
    spool->holders++;
    sf_list_append(&spool->waiting, &read->link);
    spool->goal = sf_max(spool->goal, request->offset + request->bytes);
    if (!spool->is_filling)
        spool->fill.deadline_ms = request->deadline_ms;
    fill_more(spool);
    serve(spool, read);
}
