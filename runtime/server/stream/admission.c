#include "runtime/server/stream/admission.h"

#include "runtime/server/stream/eviction.h"
#include "runtime/server/stream/stragglers.h"

#include <inttypes.h>

#define MAX_QUEUE_BYTES (128 * SF_MIB)

enum {
    KEPT_SHARE = 4 /* samples that wait in buckets may take one part in so many beside the arena */
};

/* The client keeps the batches that it works on, and those around them, in which it looks for
 * substitutes. */
static uint64_t queue_need_bytes(const sf_consumer *consumer)
{
    uint64_t searched = 2 * sf_ring_search_steps(consumer->batch_queue.ring);
    return sf_budget_queue_bytes(consumer->spec.held_batches + searched,
                                 consumer->demand.largest_batch_bytes);
}

static uint64_t knowledge_of(const sf_stream *stream)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < stream->source_count; i++) {
        const sf_piece_counts *counts = &stream->sources[i].counts;
        sum +=
            (uint64_t)sf_piece_counts_know_all(counts) << 32 | sf_piece_counts_know_spans(counts);
    }
    return sum;
}

static void choose_owned_lanes(sf_stream *stream)
{
    sf_lane_ownership *ownership = &stream->ownership;
    ownership->rank_count = 0;
    uint64_t machines = 0;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        sf_lane_ownership_add_rank(ownership, &consumer->spec.split);
        machines = sf_max(machines, consumer->spec.machines);
    }
    sf_peers_set_ranks(&stream->peers, (uint32_t)machines);
    sf_lane_ownership_choose(ownership, stream->sources, stream->source_count);
}

static void resize_budget(sf_stream *stream)
{
    sf_stream_demand demand = {
        .windows_bytes = sf_owned_lanes_wanted_bytes(stream->sources, stream->source_count,
                                                     stream->budget.reach),
    };
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        demand.consumers++;
        demand.batches_bytes += queue_need_bytes(consumer);
        demand.has_active_straggler |=
            consumer->standing.is_straggler && !sf_consumer_is_abandoned(consumer);
    }
    sf_budget_resize(&stream->budget, demand);
    stream->window_cache.kept.max_bytes = stream->budget.limit_bytes / KEPT_SHARE;
    sf_lane_ownership_assign_memory(&stream->ownership, stream->sources, stream->source_count,
                                    stream->budget.window_bytes);
}

/* Prefault what even the fastest trainer needs: a window of each lane, and those being loaded. */
static void prefault(sf_stream *stream)
{
    uint64_t bytes = sf_owned_lanes_bytes(stream->sources, stream->source_count,
                                          stream->max_requests / stream->source_count);
    bool is_needed = false;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        is_needed |= consumer->running;
    /* A pipe's size is a guess, which may be far too high. */
    for (uint32_t i = 0; i < stream->source_count; i++)
        is_needed &= !stream->sources[i].dataset->discovery.has_pipes;
    /* Tokens open their lanes one by one, over many steps. */
    if (is_needed && bytes > 0 && !stream->open.stream.order.token_length)
        sf_arena_prefault(stream->window_cache.arena, sf_min(bytes, stream->budget.window_bytes));
}

sf_admission sf_admit_rescan(sf_consumer *consumer, sf_window *window, bool keeps_bytes, bool due,
                             uint64_t deadline_ms)
{
    sf_range room = {0};
    sf_admission answer = SF_ADMISSION_REFUSED;
    if (keeps_bytes) {
        uint64_t capacity = sf_window_scan_room_bytes(window);
        sf_window_hold(window); /* making room drops unreferenced windows */
        answer = sf_admit_window(consumer, capacity, due, &room.offset);
        sf_window_release(window);
        room.bytes = answer == SF_ADMISSION_GRANTED ? capacity : 0;
    }
    if (answer != SF_ADMISSION_LATER)
        sf_window_rescan(window, room, deadline_ms);
    return answer;
}

static void note_starvation(sf_stream *stream)
{
    bool is_starved = false;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        is_starved |= consumer->running && consumer->startup == SF_STARTUP_DONE &&
                      sf_ring_starved(consumer->batch_queue.ring);
    sf_budget_note_starved(&stream->budget, is_starved, sf_reactor_now_ms(stream->reactor));
}

void sf_admission_update(sf_stream *stream)
{
    note_starvation(stream);
    stream->budget.under_pressure = stream->budget.awaits_disk = false;
    sf_stragglers_update(stream);
    uint64_t knowledge = knowledge_of(stream);
    if (!stream->ownership.is_current || stream->ownership.knowledge != knowledge)
        choose_owned_lanes(stream);
    stream->ownership.knowledge = knowledge;
    resize_budget(stream);
    if (sf_arena_resident_bytes(stream->window_cache.arena) == 0)
        prefault(stream);
}

sf_admission sf_admit_window(sf_consumer *consumer, uint64_t bytes, bool due, uint64_t *offset)
{
    sf_stream *stream = consumer->stream;
    sf_budget *budget = &stream->budget;
    sf_arena_limits limits = {budget->window_bytes, budget->limit_bytes, due};
    if (bytes > budget->window_bytes)
        return SF_ADMISSION_REFUSED;
    if (sf_evict_and_acquire(stream, bytes, limits, SF_EVICTION_FREE, offset))
        return SF_ADMISSION_GRANTED;
    sf_budget_note_postponed(budget, sf_reactor_now_ms(stream->reactor));
    if (!due)
        return SF_ADMISSION_LATER;
    budget->under_pressure = true;
    if (sf_stragglers_should_wait(consumer))
        return SF_ADMISSION_LATER;
    if (sf_evict_and_acquire(stream, bytes, limits, SF_EVICTION_CHEAP, offset))
        return SF_ADMISSION_GRANTED;
    if (budget->awaits_disk)
        return SF_ADMISSION_LATER;
    /* As a last resort, take the windows of loaders that were left open further on in the order. */
    if (sf_stragglers_mark_idle(consumer) &&
        sf_evict_and_acquire(stream, bytes, limits, SF_EVICTION_FREE, offset))
        return SF_ADMISSION_GRANTED;
    return budget->awaits_disk ? SF_ADMISSION_LATER : SF_ADMISSION_REFUSED;
}

bool sf_admission_allows_batch(const sf_consumer *consumer)
{
    if (sf_consumer_is_abandoned(consumer)) /* its windows would only evict each other */
        return false;
    uint64_t allowance = sf_min(sf_max(MAX_QUEUE_BYTES, queue_need_bytes(consumer)),
                                consumer->stream->budget.queue_bytes);
    return consumer->batch_queue.held_bytes + consumer->demand.largest_batch_bytes <= allowance ||
           sf_batch_queue_is_awaited(&consumer->batch_queue);
}

static sf_batch_admission postpone_batch(uint64_t retry_ms)
{
    return (sf_batch_admission){.outcome = SF_ADMISSION_LATER, .retry_ms = retry_ms};
}

static sf_batch_admission refuse_batch(const sf_consumer *consumer, uint32_t count, uint64_t bytes,
                                       const char *obstacle, sf_failure *failure)
{
    const sf_budget *budget = &consumer->stream->budget;
    uint64_t enough = 2 * consumer->batch_queue.held_bytes;
    SF_LIST_EACH(sf_consumer, other, &consumer->stream->consumers)
        enough += 2 * sf_max(other->demand.largest_batch_bytes, bytes);
    uint64_t attainable = sf_budget_attainable_bytes(budget);
    char remedy[80] = "this machine has too little memory to raise it enough, so";
    if (enough <= attainable && budget->limit_bytes < attainable - attainable / 8)
        snprintf(remedy, sizeof remedy, "set memory=\"%" PRIu64 "MiB\" or more, or",
                 sf_clamp(2 * budget->limit_bytes, enough, attainable) / SF_MIB + 1);
    sf_failure_set(failure, SF_CAUSE_SETTING,
                   "memory (%.1f MiB) has no room for a batch of %.2f MiB%s; %s lower batch_size",
                   (double)budget->limit_bytes / SF_MIB, (double)bytes / SF_MIB, obstacle, remedy);
    for (const sf_sample_ref *ref = consumer->refs; ref < consumer->refs + count; ref++) {
        if (ref->range.bytes > bytes / 2)
            sf_failure_prefix(failure, "%s, at byte %" PRIu64 ": a sample has %.2f MiB",
                              sf_url_redact(ref->dataset->shard_files[ref->shard].location).text,
                              ref->range.offset, (double)ref->range.bytes / SF_MIB);
    }
    return (sf_batch_admission){.outcome = SF_ADMISSION_REFUSED};
}

/* A batch waits for loads to end and for other clients to release batches, until neither has
 * happened for the stall time-out. Returns when that will be. */
static uint64_t extend_wait_for_room(sf_consumer *consumer, uint64_t now_ms)
{
    sf_stream *stream = consumer->stream;
    uint64_t *since_ms = &consumer->demand.short_since_ms;
    if (!*since_ms)
        *since_ms = now_ms;
    SF_LIST_EACH(sf_consumer, other, &stream->consumers)
        *since_ms =
            sf_max(*since_ms, other->batch_queue.fetching ? now_ms : other->standing.active_ms);
    if (stream->window_cache.loading)
        *since_ms = now_ms;
    return *since_ms + stream->open.stream.datasets->access.stall_timeout_ms;
}

static bool acquire_missing(sf_consumer *consumer, uint32_t count, uint32_t max_cost,
                            sf_range *room)
{
    sf_stream *stream = consumer->stream;
    uint64_t limit = stream->budget.limit_bytes;
    /* Eviction may take a window of this very batch, and then more bytes are missing. */
    for (;;) {
        room->bytes = sf_sample_refs_missing_bytes(consumer->refs, count);
        if (room->bytes == 0)
            return true;
        if (!sf_evict_and_acquire(stream, room->bytes, (sf_arena_limits){limit, limit, true},
                                  max_cost, &room->offset))
            return false;
        if (room->bytes == sf_sample_refs_missing_bytes(consumer->refs, count))
            return true;
        sf_arena_release(stream->window_cache.arena, room->offset, room->bytes);
    }
}

sf_batch_admission sf_admit_batch(sf_consumer *consumer, uint32_t count, uint64_t bytes,
                                  sf_failure *failure)
{
    static const char beside_its_own[] = " beside those that this loader has not released";
    static const char beside_others[] = " beside the batches that other loaders hold";
    sf_stream *stream = consumer->stream;
    sf_budget *budget = &stream->budget;
    bool awaited = sf_batch_queue_is_awaited(&consumer->batch_queue);
    uint64_t borrowed = awaited ? consumer->batch_queue.held_bytes : 0;
    if (bytes > consumer->demand.largest_batch_bytes) {
        consumer->demand.largest_batch_bytes = bytes;
        resize_budget(stream);
    }
    if (bytes > budget->limit_bytes)
        return refuse_batch(consumer, count, bytes, "", failure);
    /* Since the pump began, the client may have released batches that still look borrowed. */
    if (borrowed && sf_ring_collect(consumer->batch_queue.ring) > consumer->batch_queue.freed)
        return postpone_batch(0);
    bool shared = stream->consumers.next != stream->consumers.prev;
    if (borrowed && borrowed + bytes > budget->limit_bytes / (shared ? 2 : 1))
        return refuse_batch(consumer, count, bytes, beside_its_own, failure);

    sf_range room = {0};
    if (acquire_missing(consumer, count, awaited ? SF_EVICTION_FULL : SF_EVICTION_FREE, &room)) {
        consumer->demand.short_since_ms = 0;
        return (sf_batch_admission){.outcome = SF_ADMISSION_GRANTED, .room = room};
    }
    budget->under_pressure = true;
    if (!awaited || budget->awaits_disk)
        return postpone_batch(UINT64_MAX);
    if (!shared && !stream->window_cache.loading) /* nothing will ever come free */
        return refuse_batch(consumer, count, bytes, borrowed ? beside_its_own : "", failure);
    uint64_t now_ms = sf_reactor_now_ms(stream->reactor);
    uint64_t deadline_ms = extend_wait_for_room(consumer, now_ms);
    return now_ms < deadline_ms ? postpone_batch(deadline_ms)
                                : refuse_batch(consumer, count, bytes, beside_others, failure);
}
