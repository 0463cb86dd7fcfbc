#include "io/shard/spool.h"

#include "io/shard/layer.h"
#include "io/shard/spool_file.h"

#include <errno.h>
#include <stdlib.h>

#define DECODED_STEP_BYTES (256 * SF_KIB)

struct sf_spool {
    sf_shard *shard;
    sf_reader *next;
    uint32_t holders; /* its owner and its readings */
    sf_spool_file file;
    bool is_decoded, is_filling, has_ended;
    uint64_t start, end, goal;
    uint64_t idle_bytes; /* that this spool has added to the tenant's count */
    sf_link waiting;
    sf_request fill;
    uint8_t *step; /* for decoded bytes on their way */
    sf_failure failure;
};

typedef struct {
    sf_link link;
    sf_job job;
    sf_spool *spool;
    sf_request *request;
    uint64_t bytes;
    int number;
} reading;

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
    return spool;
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
    sf_spool_file_close(&spool->file);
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
    if (all > tenant->spooling.max_idle_bytes || all > sf_spool_file_free_bytes(&spool->file))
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

static int append(sf_spool *spool, const uint8_t *data, uint64_t bytes, sf_failure *failure)
{
    if (sf_spool_file_write(&spool->file, spool->shard->tenant->spooling.folder, data, bytes,
                            spool->end - spool->start)) {
        spool->end += bytes;
        return 0;
    }
    int number = errno;
    const char *remedy =
        number == EMFILE  ? "raise ulimit -n"
        : number == EFBIG ? "raise ulimit -f"
        : spool->is_decoded
            ? "point SHARDFEED_CACHE to a larger disk, or use fewer lanes or more memory"
            : "point SHARDFEED_CACHE to a larger disk, or use fewer lanes";
    return sf_fail(failure, SF_CAUSE_SYSTEM, "cannot keep its bytes in %.300s: %s; %s",
                   spool->file.folder, strerror(number), remedy);
}

int sf_spool_write(sf_spool *spool, const uint8_t *data, uint64_t bytes, sf_failure *failure)
{
    if (!spool->failure.cause && append(spool, data, bytes, &spool->failure) < 0)
        sf_failure_prefix(&spool->failure, "%s", sf_url_redact(spool->shard->location).text);
    if (spool->failure.cause)
        *failure = spool->failure;
    return spool->failure.cause;
}

void sf_spool_seed(sf_spool *spool, const uint8_t *data, uint64_t bytes)
{
    sf_failure ignored;
    append(spool, data, bytes, &ignored);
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
    if (request->offset + request->bytes > spool->end && !spool->has_ended && !spool->failure.cause)
        return;
    read->bytes = sf_min(request->bytes, spool->end - sf_min(request->offset, spool->end));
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
    int rc = append(fill->owner, data, bytes, failure);
    serve_all(fill->owner);
    return rc;
}

static void fill_more(sf_spool *spool);

static void on_filled(sf_request *fill, const sf_failure *failure)
{
    sf_spool *spool = fill->owner;
    spool->is_filling = false;
    if (failure)
        spool->failure = *failure;
    else if (spool->is_decoded && append(spool, spool->step, fill->received, &spool->failure) < 0)
        sf_failure_prefix(&spool->failure, "%s", sf_url_redact(spool->shard->location).text);
    else
        spool->has_ended = !spool->is_decoded || fill->received < fill->bytes;
    fill_more(spool);
    serve_all(spool);
    if (!spool->is_filling) {
        free(spool->step);
        spool->step = NULL;
        sf_spools_tidy(spool->shard);
    }
}

static void fill_more(sf_spool *spool)
{
    if (spool->is_filling || spool->has_ended || spool->failure.cause || spool->end >= spool->goal)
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
    const sf_request *request = read->request;
    if (!sf_spool_file_read(&read->spool->file, request->buffer, read->bytes,
                            request->offset - read->spool->start))
        read->number = errno;
}

static void end_reading(sf_request *request)
{
    reading *read = request->holder;
    sf_thread_pool_cancel(thread_pool_of(read->spool), &read->job);
    sf_link_remove(&read->link);
    release(read->spool);
    free(read);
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
                             spool->file.folder);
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
