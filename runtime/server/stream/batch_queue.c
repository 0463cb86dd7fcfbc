#include "runtime/server/stream/batch_queue.h"

#include <assert.h>
#include <stdlib.h>

typedef struct sf_outgoing {
    sf_outbox *outbox;
    sf_range *holds; /* in the arena; the ring's copy is the client's to scribble on */
    size_t hold_count;
    uint64_t bytes;
    sf_request *fetches;
    uint32_t fetch_count, fetching;
} sf_outgoing;

static sf_outgoing *batch_at(const sf_outbox *outbox, uint64_t sequence)
{
    return &outbox->batches[sequence & (outbox->ring->slots - 1)];
}

bool sf_outbox_open(sf_outbox *outbox, sf_ring *ring, sf_store *store)
{
    *outbox = (sf_outbox){.ring = ring, .store = store};
    outbox->batches = calloc(ring->slots, sizeof *outbox->batches);
    return outbox->batches != NULL;
}

static void end_fetches(sf_outgoing *batch)
{
    for (uint32_t i = 0; i < batch->fetch_count; i++)
        sf_request_cancel(&batch->fetches[i]);
    if (batch->fetching)
        batch->outbox->fetching -= batch->fetching;
    free(batch->fetches);
    batch->fetches = NULL;
    batch->fetch_count = batch->fetching = 0;
}

static void free_batch(sf_outbox *outbox, uint64_t sequence)
{
    sf_outgoing *batch = batch_at(outbox, sequence);
    end_fetches(batch);
    for (size_t i = 0; i < batch->hold_count; i++)
        sf_arena_release(outbox->store->arena, batch->holds[i].offset, batch->holds[i].bytes);
    outbox->held_bytes -= batch->bytes;
    free(batch->holds);
    *batch = (sf_outgoing){0};
}

void sf_outbox_close(sf_outbox *outbox)
{
    while (outbox->freed < outbox->planned)
        free_batch(outbox, outbox->freed++);
    free(outbox->batches);
    *outbox = (sf_outbox){0};
}

sf_slot *sf_outbox_next_slot(const sf_outbox *outbox)
{
    if (outbox->planned - outbox->freed == outbox->ring->slots)
        return NULL;
    return sf_ring_slot(outbox->ring, outbox->planned);
}

bool sf_outbox_is_awaited(const sf_outbox *outbox)
{
    return outbox->planned == outbox->ring->published && sf_ring_starved(outbox->ring);
}

static bool is_present(const sf_parcel *parcel)
{
    const sf_window *window = parcel->window;
    return window &&
           parcel->range.offset + sf_parcel_bytes(parcel) <= window->origin + window->filled;
}

uint64_t sf_parcels_missing_bytes(const sf_parcel *parcels, uint32_t count)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < count; i++)
        bytes += is_present(&parcels[i]) ? 0 : sf_parcel_bytes(&parcels[i]);
    return bytes;
}

static void write_failure(sf_outbox *outbox, sf_outgoing *batch, const sf_failure *failure)
{
    sf_slot *slot = sf_ring_slot(outbox->ring, (uint64_t)(batch - outbox->batches));
    slot->failed = outbox->failed = true;
    *sf_slot_failure(slot) = *failure;
}

static void on_fetched(sf_request *request, const sf_failure *failure)
{
    sf_outgoing *batch = request->owner;
    sf_outbox *outbox = batch->outbox;
    batch->fetching--;
    outbox->fetching--;
    sf_failure shorter;
    if (!failure && request->received < request->bytes) {
        sf_failure_set(
            &shorter, SF_CAUSE_DATA,
            "%s: changed during the run: it ends before a sample that it had; " SF_CHANGE_REMEDY,
            sf_url_redact(request->source->location).text);
        failure = &shorter;
    }
    if (failure) {
        write_failure(outbox, batch, failure);
        outbox->store->saw_failure = true;
    }
    if (failure || batch->fetching == 0) {
        end_fetches(batch);
        sf_wake(outbox->store->waker);
    }
}

/* Samples that follow each other in a shard share a request, and the first one's next header is
 * then the second one's start. Returns where the sample will lie. */
static uint64_t add_fetch(sf_outgoing *batch, const sf_parcel *parcel, uint64_t arena_offset)
{
    assert(batch->fetches);
    sf_store *store = batch->outbox->store;
    sf_source *source = &parcel->dataset->sources[parcel->shard];
    sf_request *latest = batch->fetch_count ? &batch->fetches[batch->fetch_count - 1] : NULL;
    sf_spool *spool = parcel->window ? sf_window_spool(parcel->window) : NULL;
    uint64_t overlap = latest ? latest->offset + latest->bytes - parcel->range.offset : 0;
    if (latest && latest->source == source && latest->spool == spool && overlap <= SF_TAR_BLOCK) {
        latest->bytes += sf_parcel_bytes(parcel) - overlap;
        return arena_offset - overlap;
    }
    batch->fetches[batch->fetch_count++] = (sf_request){
        .source = source,
        .offset = parcel->range.offset,
        .bytes = sf_parcel_bytes(parcel),
        .buffer = sf_arena_at(store->arena, arena_offset),
        .deadline_ms = sf_now_ms(),
        .owner = batch,
        .done = on_fetched,
        .spool = spool,
        .is_scattered = true,
    };
    return arena_offset;
}

static void add_parcel(sf_outgoing *batch, const sf_parcel *parcel, uint64_t *spare_offset,
                       sf_descriptor *descriptor)
{
    const sf_window *window = parcel->window;
    sf_range place = {*spare_offset, sf_parcel_bytes(parcel)};
    if (is_present(parcel)) {
        place.offset = window->room.offset + (parcel->range.offset - window->origin);
        batch->bytes += sf_arena_retain(window->store->arena, place.offset, place.bytes);
        batch->holds[batch->hold_count++] = place;
    } else {
        place.offset = add_fetch(batch, parcel, place.offset);
        *spare_offset = place.offset + place.bytes;
        batch->bytes += place.bytes;
    }
    *descriptor = (sf_descriptor){
        .arena_offset = place.offset,
        .bytes = parcel->range.bytes,
        .shard_offset = parcel->range.offset,
        .position = parcel->position,
        .id = parcel->id,
        .shard = parcel->dataset->spec->first_shard + parcel->shard,
        .pad = parcel->pad,
        .unscanned = !window || window->indexed,
        .has_next_header = parcel->with_next_header,
    };
}

bool sf_outbox_add(sf_outbox *outbox, const sf_parcel *parcels, uint32_t count, sf_range room)
{
    sf_outgoing batch = {
        .outbox = outbox,
        .holds = malloc(((size_t)count + 1) * sizeof *batch.holds),
        .fetches = room.bytes ? malloc(count * sizeof *batch.fetches) : NULL,
    };
    if (!batch.holds || (room.bytes && !batch.fetches)) {
        free(batch.holds);
        free(batch.fetches);
        if (room.bytes)
            sf_arena_release(outbox->store->arena, room.offset, room.bytes);
        return false;
    }
    if (room.bytes)
        batch.holds[batch.hold_count++] = room;

    sf_slot *slot = sf_ring_slot(outbox->ring, outbox->planned);
    sf_outgoing *queued = batch_at(outbox, outbox->planned++);
    *queued = batch;
    slot->count = count;
    slot->failed = false;
    for (uint32_t i = 0; i < count; i++)
        add_parcel(queued, &parcels[i], &room.offset, &sf_slot_descriptors(slot)[i]);
    outbox->held_bytes += queued->bytes;
    outbox->fetching += queued->fetching = queued->fetch_count;
    for (uint32_t i = 0; i < queued->fetch_count; i++)
        sf_shard_read(&queued->fetches[i]);
    return true;
}

void sf_outbox_add_failure(sf_outbox *outbox, uint64_t generation, const sf_failure *failure)
{
    sf_ring_slot(outbox->ring, outbox->planned)->generation = generation;
    write_failure(outbox, batch_at(outbox, outbox->planned++), failure);
}

void sf_outbox_publish(sf_outbox *outbox)
{
    uint64_t count = outbox->ring->published;
    while (count < outbox->planned && batch_at(outbox, count)->fetching == 0)
        count++;
    if (count > outbox->ring->published)
        sf_ring_publish(outbox->ring, count);
}

bool sf_outbox_collect(sf_outbox *outbox)
{
    uint64_t before = outbox->freed;
    for (uint64_t released = sf_ring_collect(outbox->ring); outbox->freed < released;)
        free_batch(outbox, outbox->freed++);
    return outbox->freed > before;
}

void sf_outbox_retract(sf_outbox *outbox)
{
    while (outbox->planned > outbox->ring->published)
        free_batch(outbox, --outbox->planned);
    outbox->failed = false;
}
