#include "runtime/server/stream/batch_queue.h"

#include "io/base/log.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* A sample that is fetched singly, at a place that only a stored table vouches for. */
typedef struct {
    sf_piece_counts *counts;
    uint32_t shard;
    sf_view view;
} unchecked_sample;

typedef struct sf_queued_batch {
    sf_batch_queue *batch_queue;
    sf_range *holds; /* arena ranges, kept here because the client can overwrite the ring */
    size_t hold_count;
    uint64_t bytes;
    sf_request *fetches;
    uint32_t fetch_count, fetching;
    unchecked_sample *unchecked;
    uint32_t unchecked_count;
} sf_queued_batch;

static sf_queued_batch *batch_at(const sf_batch_queue *batch_queue, uint64_t sequence)
{
    return &batch_queue->batches[sequence & (batch_queue->ring->slots - 1)];
}

bool sf_batch_queue_open(sf_batch_queue *batch_queue, sf_ring *ring, sf_window_cache *window_cache)
{
    *batch_queue = (sf_batch_queue){.ring = ring, .window_cache = window_cache};
    batch_queue->batches = calloc(ring->slots, sizeof *batch_queue->batches);
    return batch_queue->batches != NULL;
}

static void end_fetches(sf_queued_batch *batch)
{
    for (uint32_t i = 0; i < batch->fetch_count; i++) {
        sf_request_cancel(&batch->fetches[i]);
        sf_spool_disown(&batch->fetches[i].decode.spool);
    }
    if (batch->fetching)
        batch->batch_queue->fetching -= batch->fetching;
    free(batch->fetches);
    free(batch->unchecked);
    batch->fetches = NULL;
    batch->unchecked = NULL;
    batch->fetch_count = batch->fetching = batch->unchecked_count = 0;
}

static void release_holds(const sf_batch_queue *batch_queue, sf_range *holds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sf_arena_release(batch_queue->window_cache->arena, holds[i].offset, holds[i].bytes);
    free(holds);
}

static void end_loan(sf_batch_queue *batch_queue, size_t nth)
{
    release_holds(batch_queue, batch_queue->loans[nth].holds, batch_queue->loans[nth].count);
    batch_queue->loans[nth].holds = NULL;
    batch_queue->loans[nth].count = 0;
}

static void free_batch(sf_batch_queue *batch_queue, uint64_t sequence, bool may_be_lent)
{
    sf_queued_batch *batch = batch_at(batch_queue, sequence);
    end_fetches(batch);
    size_t loan = may_be_lent ? 0 : SF_RING_LOANS;
    while (loan < SF_RING_LOANS && batch_queue->ring->control->loans[loan] != sf_loan_of(sequence))
        loan++;
    if (loan < SF_RING_LOANS) {
        end_loan(batch_queue, loan);
        batch_queue->loans[loan].holds = batch->holds;
        batch_queue->loans[loan].count = batch->hold_count;
    } else {
        release_holds(batch_queue, batch->holds, batch->hold_count);
    }
    batch_queue->held_bytes -= batch->bytes;
    *batch = (sf_queued_batch){0};
}

void sf_batch_queue_close(sf_batch_queue *batch_queue)
{
    while (batch_queue->freed < batch_queue->planned)
        free_batch(batch_queue, batch_queue->freed++, false);
    for (size_t i = 0; i < SF_RING_LOANS; i++)
        end_loan(batch_queue, i);
    free(batch_queue->batches);
    *batch_queue = (sf_batch_queue){0};
}

sf_slot *sf_batch_queue_next_slot(const sf_batch_queue *batch_queue)
{
    if (batch_queue->planned - batch_queue->freed == batch_queue->ring->slots)
        return NULL;
    return sf_ring_slot(batch_queue->ring, batch_queue->planned);
}

bool sf_batch_queue_is_awaited(const sf_batch_queue *batch_queue)
{
    return batch_queue->planned == batch_queue->ring->published &&
           sf_ring_starved(batch_queue->ring);
}

static bool is_present(const sf_sample_ref *ref)
{
    const sf_window *window = ref->window;
    return window &&
           ref->range.offset + sf_sample_ref_bytes(ref) <= window->origin + window->filled;
}

uint64_t sf_sample_refs_missing_bytes(const sf_sample_ref *refs, uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += is_present(&refs[i]) ? 0 : sf_sample_ref_bytes(&refs[i]);
    return bytes;
}

static void write_failure(sf_batch_queue *batch_queue, sf_queued_batch *batch,
                          const sf_failure *failure)
{
    sf_slot *slot = sf_ring_slot(batch_queue->ring, (uint64_t)(batch - batch_queue->batches));
    slot->failed = true;
    batch_queue->failed = true;
    *sf_slot_failure(slot) = *failure;
    sf_log("consumer %" PRIu32 " fails: %s", batch_queue->ring->consumer_id, failure->text);
}

static int check_samples(const sf_queued_batch *batch, sf_failure *failure)
{
    int rc = 0;
    for (uint32_t i = 0; i < batch->unchecked_count && rc == 0; i++) {
        const unchecked_sample *sample = &batch->unchecked[i];
        rc = sf_piece_counts_check_sample(sample->counts, sample->shard, sample->view, failure);
    }
    return rc;
}

static void on_fetched(sf_request *request, const sf_failure *failure)
{
    sf_queued_batch *batch = request->owner;
    sf_batch_queue *batch_queue = batch->batch_queue;
    batch->fetching--;
    batch_queue->fetching--;
    sf_failure changed;
    if (!failure && request->received < request->bytes) {
        sf_failure_set(
            &changed, SF_CAUSE_DATA,
            "%s: changed during the run: it ends before a sample that it had; " SF_CHANGE_REMEDY,
            sf_url_redact(request->shard->location).text);
        failure = &changed;
    }
    if (!failure && batch->fetching == 0 && check_samples(batch, &changed) < 0)
        failure = &changed;
    if (failure) {
        write_failure(batch_queue, batch, failure);
        batch_queue->window_cache->retire_stream = true;
    }
    if (failure || batch->fetching == 0) {
        end_fetches(batch);
        sf_wake(batch_queue->window_cache->waker);
    }
}

/* Add a request for a sample, and return where it will lie in the arena. Samples that follow each
 * other in a shard share a request, and the bytes that are fetched after the first are then the
 * start of the second. */
static uint64_t add_fetch(sf_queued_batch *batch, const sf_sample_ref *ref, uint64_t arena_offset)
{
    assert(batch->fetches);
    sf_window_cache *window_cache = batch->batch_queue->window_cache;
    sf_shard *shard = &ref->dataset->shard_files[ref->shard];
    sf_request *latest = batch->fetch_count ? &batch->fetches[batch->fetch_count - 1] : NULL;
    sf_spool *spool = ref->window ? sf_window_spool(ref->window) : ref->spool;
    uint64_t overlap = latest ? latest->offset + latest->bytes - ref->range.offset : 0;
    if (latest && latest->shard == shard &&
        (uint8_t *)latest->buffer + latest->bytes ==
            sf_arena_at(window_cache->arena, arena_offset) &&
        latest->decode.spool == spool && overlap <= sf_shard_format(shard)->next_header_bytes) {
        latest->bytes += sf_sample_ref_bytes(ref) - overlap;
        return arena_offset - overlap;
    }
    batch->fetches[batch->fetch_count++] = (sf_request){
        .shard = shard,
        .offset = ref->range.offset,
        .bytes = sf_sample_ref_bytes(ref),
        .buffer = sf_arena_at(window_cache->arena, arena_offset),
        .deadline_ms = sf_now_ms(),
        .owner = batch,
        .done = on_fetched,
        .decode.spool = sf_spool_share(spool),
        .decode.is_scattered = true,
    };
    return arena_offset;
}

static void add_sample_ref(sf_queued_batch *batch, const sf_sample_ref *ref, uint64_t *spare_offset,
                           sf_descriptor *descriptor)
{
    const sf_window *window = ref->window;
    sf_range in_arena = {*spare_offset, sf_sample_ref_bytes(ref)};
    if (is_present(ref)) {
        in_arena.offset = window->room.offset + (ref->range.offset - window->origin);
        batch->bytes +=
            sf_arena_retain(window->window_cache->arena, in_arena.offset, in_arena.bytes);
        batch->holds[batch->hold_count++] = in_arena;
    } else {
        if (ref->copy)
            memcpy(sf_arena_at(batch->batch_queue->window_cache->arena, in_arena.offset), ref->copy,
                   in_arena.bytes);
        else
            in_arena.offset = add_fetch(batch, ref, in_arena.offset);
        *spare_offset = in_arena.offset + in_arena.bytes;
        batch->bytes += in_arena.bytes;
        if (window && sf_window_needs_check(window))
            batch->unchecked[batch->unchecked_count++] =
                (unchecked_sample){&window->source->counts,
                                   ref->shard,
                                   {sf_arena_at(window->window_cache->arena, in_arena.offset),
                                    ref->range.offset, ref->range.bytes}};
    }
    *descriptor = (sf_descriptor){
        .arena_offset = in_arena.offset,
        .bytes = ref->range.bytes,
        .shard_offset = ref->range.offset,
        .position = ref->position,
        .id = ref->id,
        .shard = ref->dataset->spec->first_shard + ref->shard,
        .container = (uint8_t)ref->dataset->shard_files[ref->shard].type.container,
        .pad = ref->pad,
        .unscanned = !window || sf_window_is_looked_up(window),
        .has_next_header = ref->with_next_header,
    };
}

bool sf_batch_queue_add(sf_batch_queue *batch_queue, const sf_sample_ref *refs, uint32_t count,
                        sf_range room)
{
    sf_queued_batch batch = {
        .batch_queue = batch_queue,
        .holds = malloc(((size_t)count + 1) * sizeof *batch.holds),
        .fetches = room.bytes ? malloc(count * sizeof *batch.fetches) : NULL,
        .unchecked = room.bytes ? malloc(count * sizeof *batch.unchecked) : NULL,
    };
    if (!batch.holds || (room.bytes && (!batch.fetches || !batch.unchecked))) {
        free(batch.holds);
        free(batch.fetches);
        free(batch.unchecked);
        if (room.bytes)
            sf_arena_release(batch_queue->window_cache->arena, room.offset, room.bytes);
        return false;
    }
    if (room.bytes)
        batch.holds[batch.hold_count++] = room;

    sf_slot *slot = sf_ring_slot(batch_queue->ring, batch_queue->planned);
    sf_queued_batch *queued = batch_at(batch_queue, batch_queue->planned++);
    *queued = batch;
    slot->count = count;
    slot->failed = false;
    slot->bucket = 0;
    for (uint32_t i = 0; i < count; i++)
        add_sample_ref(queued, &refs[i], &room.offset, &sf_slot_descriptors(slot)[i]);
    batch_queue->held_bytes += queued->bytes;
    batch_queue->fetching += queued->fetching = queued->fetch_count;
    for (uint32_t i = 0; i < queued->fetch_count; i++)
        sf_shard_read(&queued->fetches[i]);
    return true;
}

void sf_batch_queue_add_failure(sf_batch_queue *batch_queue, uint64_t generation,
                                const sf_failure *failure)
{
    sf_ring_slot(batch_queue->ring, batch_queue->planned)->generation = generation;
    write_failure(batch_queue, batch_at(batch_queue, batch_queue->planned++), failure);
}

void sf_batch_queue_publish(sf_batch_queue *batch_queue)
{
    uint64_t count = batch_queue->ring->published;
    while (count < batch_queue->planned && batch_at(batch_queue, count)->fetching == 0)
        count++;
    if (count > batch_queue->ring->published)
        sf_ring_publish(batch_queue->ring, count);
}

bool sf_batch_queue_collect(sf_batch_queue *batch_queue)
{
    uint64_t before = batch_queue->freed;
    for (uint64_t released = sf_ring_collect(batch_queue->ring); batch_queue->freed < released;)
        free_batch(batch_queue, batch_queue->freed++, true);
    _Atomic uint64_t *loans = batch_queue->ring->control->loans;
    for (size_t i = 0; i < SF_RING_LOANS; i++) {
        if (loans[i] & SF_LOAN_RETURNED) {
            end_loan(batch_queue, i);
            loans[i] = 0;
        }
    }
    return batch_queue->freed > before;
}

void sf_batch_queue_retract(sf_batch_queue *batch_queue)
{
    while (batch_queue->planned > batch_queue->ring->published)
        free_batch(batch_queue, --batch_queue->planned, false);
    batch_queue->failed = false;
}
