#include "runtime/server/memory/budget.h"

#include "runtime/ipc/process_limits.h"
#include "runtime/server/stream/eviction.h"
#include "runtime/server/stream/consumer.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>

enum {
    /* A feed waits this long at a stretch for the others, and a fifth of the time in all. */
    PATIENCE_MS = 2000,
    IMPATIENCE_PER_MS = 4,
    ABANDONED_AFTER_MS = 2000,
    WAITING_BATCHES = 2,
    MACHINE_SHARE = 3,
    ADDRESS_SHARE = 3, /* the rest is for the model, and for further loaders */
    /* Spare address space keeps borrowed pages from leaving no gap for a window. */
    MIN_SPACE_PER_BUDGET = 2,
    MAX_SPACE_PER_BUDGET = 4,
};
#define MIN_AUTOMATIC_BYTES (256 * SF_MIB)
#define MAX_QUEUE_BYTES (128 * SF_MIB)

/* The sum of the limits of this server's streams. Only the reactor's thread touches it. */
static uint64_t granted_bytes;

/* The largest memfd that the server can make, and that both it and the client can map. */
static uint64_t mappable_bytes(uint64_t client_address_bytes)
{
    uint64_t bytes = client_address_bytes ? client_address_bytes : UINT64_MAX;
    uint64_t limit = sf_process_limit(RLIMIT_AS);
    /* A client maps an arena at its first batch, so its free space does not yet reflect its other
     * loaders. The share that is free in the server does. */
    if (limit != UINT64_MAX)
        bytes = (uint64_t)((double)sf_min(bytes, limit) / (double)limit *
                           (double)sf_process_free_address_bytes());
    return sf_min(bytes / ADDRESS_SHARE, sf_process_limit(RLIMIT_FSIZE));
}

void sf_budget_init(sf_budget *budget, uint64_t memory_bytes, uint64_t client_address_bytes)
{
    uint64_t machine = sf_process_memory_bytes();
    uint64_t mappable = mappable_bytes(client_address_bytes);
    uint64_t most = memory_bytes ? memory_bytes
                                 : sf_min(machine / MACHINE_SHARE, mappable / MIN_SPACE_PER_BUDGET);
    /* Sample tables are on the heap, and take up to 2% of the arena's size. Those of the first GiB
     * fit in the server's own 64 MiB, and the rest come out of the budget. */
    most -= most > SF_GIB ? (most - SF_GIB) / 48 : 0;
    *budget = (sf_budget){
        .automatic = !memory_bytes,
        .max_bytes = most,
        .space_bytes = sf_clamp(mappable, MIN_SPACE_PER_BUDGET * most, MAX_SPACE_PER_BUDGET * most),
        .machine_bytes = machine,
    };
}

void sf_budget_close(sf_budget *budget)
{
    granted_bytes -= budget->limit_bytes;
    budget->limit_bytes = 0;
}

/* Automatic budgets grow until all streams together have half of the memory. A stream that comes
 * later than that still gets a sixteenth. A budget never shrinks, since its pages are warm. */
static void grow_limit(sf_budget *budget, uint64_t wish_bytes)
{
    uint64_t others = granted_bytes - budget->limit_bytes;
    uint64_t half = budget->machine_bytes / 2;
    uint64_t available = sf_max(half - sf_min(others, half), budget->machine_bytes / 16);
    budget->limit_bytes = budget->automatic ? sf_clamp(sf_min(wish_bytes, available),
                                                       budget->limit_bytes, budget->max_bytes)
                                            : budget->max_bytes;
    granted_bytes = others + budget->limit_bytes;
}

static bool is_idle(const sf_consumer *consumer)
{
    return !sf_ring_starved(consumer->batch_queue.ring) &&
           sf_reactor_now_ms(consumer->stream->reactor) - consumer->active_ms > ABANDONED_AFTER_MS;
}

bool sf_budget_is_abandoned(const sf_consumer *consumer)
{
    return consumer->straggler && is_idle(consumer);
}

static uint64_t progress_of(const sf_consumer *consumer)
{
    return sf_consumer_weaves(consumer) ? consumer->lanes[0]->weave.position : consumer->position;
}

/* Whether `feed` is more than `samples` behind `other`. */
static bool is_behind(const sf_consumer *consumer, const sf_consumer *other, uint64_t samples)
{
    if (!consumer->running || !other->running)
        return false;
    if (consumer->epoch != other->epoch)
        return consumer->epoch < other->epoch;
    return progress_of(consumer) + samples < progress_of(other);
}

static void pardon_if_caught_up(sf_stream *stream, sf_consumer *consumer)
{
    const sf_split *split = &consumer->spec.split;
    if (!consumer->straggler || consumer->active_ms != sf_reactor_now_ms(stream->reactor))
        return;
    consumer->straggler = false;
    SF_LIST_EACH(sf_consumer, other, &stream->consumers)
        consumer->straggler |=
            is_behind(consumer, other, (uint64_t)split->batch_size * split->world_size);
}

static void update_peers(sf_stream *stream)
{
    sf_budget *budget = &stream->budget;
    uint64_t now_ms = sf_reactor_now_ms(stream->reactor);
    uint64_t elapsed_ms = now_ms - budget->updated_ms;
    if (budget->held_up)
        budget->impatience += elapsed_ms * IMPATIENCE_PER_MS;
    else
        budget->impatience -= sf_min(budget->impatience, elapsed_ms);
    budget->updated_ms = now_ms;
    budget->held_up = budget->pressed = false;

    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        pardon_if_caught_up(stream, consumer);
}

/* What the feed's batches take: those that the client works on, those around them in which it
 * looks for substitutes, and a few that wait for it. */
static uint64_t queue_need_bytes(const sf_consumer *consumer)
{
    uint64_t searched = 2 * sf_ring_search_steps(consumer->batch_queue.ring);
    return (consumer->spec.held_batches + WAITING_BATCHES + searched) *
           consumer->largest_batch_bytes;
}

bool sf_budget_wants_lane(const sf_mix_source *source, const sf_split *splits, size_t count,
                          uint32_t turn)
{
    bool used = !source->order.settings.epoch_size; /* to count it */
    double share = 0;
    for (size_t i = 0; i < count; i++) {
        used |= sf_mix_source_lane_is_used(source, &splits[i], turn);
        share += sf_split_share(&splits[i], turn, source->order.lanes, 0);
    }
    return source->dataset->index_reader ? share >= 0.5 : used;
}

static void choose_lanes(sf_stream *stream)
{
    enum {
        MAX_RANKS = 256
    };
    sf_split splits[MAX_RANKS];
    size_t count = 0;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        size_t same = 0; /* peers with one rank take the same samples */
        while (same < count && memcmp(&splits[same], &consumer->spec.split, sizeof *splits) != 0)
            same++;
        if (same == count && count < MAX_RANKS)
            splits[count++] = consumer->spec.split;
    }
    for (sf_mix_source *source = stream->sources; source < stream->sources + stream->source_count;
         source++) {
        source->wanted_lanes = 0;
        for (uint32_t turn = 0; !source->by_sample && turn < source->order.lanes; turn++)
            source->wanted_lanes += source->wanted[turn] =
                sf_budget_wants_lane(source, splits, count, turn);
    }
    stream->budget.knows_lanes = true;
}

/* A window of each wanted lane, and `more` of each part. */
static uint64_t lanes_bytes(const sf_stream *stream, uint64_t more)
{
    uint64_t bytes = 0;
    for (const sf_mix_source *source = stream->sources;
         source < stream->sources + stream->source_count; source++) {
        if (source->wanted_lanes)
            bytes += sf_min(source->wanted_lanes + more, source->order.pieces) *
                     sf_mix_source_typical_bytes(source);
    }
    return bytes;
}

static void share_out(sf_stream *stream, uint64_t all_lanes)
{
    sf_budget *budget = &stream->budget;
    budget->short_of_lanes = all_lanes > budget->window_bytes;
    budget->all_buffered = true;
    /* If not all lanes fit, leave those that do some room to read ahead. */
    double fraction =
        budget->short_of_lanes ? 0.8 * (double)budget->window_bytes / (double)all_lanes : 1;
    for (sf_mix_source *source = stream->sources; source < stream->sources + stream->source_count;
         source++) {
        uint32_t left =
            (uint32_t)(fraction * (double)sf_min(source->wanted_lanes, budget->short_of_lanes
                                                                           ? source->order.pieces
                                                                           : UINT32_MAX));
        /* Without an index, a lane that is needed after all has to be read anyway. */
        bool others_too = !budget->short_of_lanes && !source->dataset->index_reader;
        for (uint32_t turn = 0; !source->by_sample && turn < source->order.lanes; turn++) {
            source->buffered[turn] = others_too || (source->wanted[turn] && left > 0);
            left -= source->wanted[turn] && left > 0;
            budget->all_buffered &= source->buffered[turn];
        }
    }
}

uint64_t sf_budget_ample_bytes(uint64_t lanes_bytes, uint64_t batches_bytes)
{
    return 2 * lanes_bytes + sf_max(2 * lanes_bytes / 7, batches_bytes);
}

static void update_limits(sf_stream *stream)
{
    sf_budget *budget = &stream->budget;
    uint64_t consumers = 0;
    uint64_t batches_bytes = 0;
    uint64_t places = 1; /* in the order, at which feeds are reading */
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        consumers++;
        batches_bytes += queue_need_bytes(consumer);
        if (consumer->straggler && !sf_budget_is_abandoned(consumer))
            places = 2;
    }
    uint64_t all_lanes = lanes_bytes(stream, 0);
    budget->ample_bytes = sf_budget_ample_bytes(all_lanes, batches_bytes);
    grow_limit(budget, sf_max(places * budget->ample_bytes, MIN_AUTOMATIC_BYTES));

    uint64_t reserve = sf_clamp(batches_bytes, budget->limit_bytes / 8, budget->limit_bytes / 2);
    budget->window_bytes = budget->limit_bytes - reserve;
    budget->queue_bytes = reserve / sf_max(consumers, 1);
    share_out(stream, all_lanes);
}

/* What even the fastest trainer will need: a window of each lane, and those on their way. */
static void warm_up(sf_stream *stream)
{
    const sf_budget *budget = &stream->budget;
    uint64_t bytes = lanes_bytes(stream, stream->max_requests / stream->source_count);
    bool reading = false;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        reading |= consumer->running;
    /* With pipes, the sizes may be far too high. */
    for (uint32_t i = 0; i < stream->source_count; i++)
        reading &= !stream->sources[i].dataset->discovery.has_pipes;
    if (reading && bytes > 0)
        sf_arena_warm_up(stream->window_cache.arena, sf_min(bytes, budget->window_bytes));
}

void sf_budget_update(sf_stream *stream)
{
    update_peers(stream);
    if (!stream->budget.knows_lanes)
        choose_lanes(stream);
    update_limits(stream);
    if (sf_arena_resident_bytes(stream->window_cache.arena) == 0)
        warm_up(stream);
}

bool sf_budget_keeps_orphans(const sf_stream *stream)
{
    /* Windows without bytes are not bounded by the arena. */
    const sf_budget *budget = &stream->budget;
    if (!budget->all_buffered && stream->window_cache.windows > 4096)
        return false;
    double dataset_bytes = 0;
    for (uint32_t i = 0; i < stream->source_count; i++)
        dataset_bytes += 1.25 * (double)stream->sources[i].likely_bytes;
    return sf_budget_misses_peers(budget) || dataset_bytes <= (double)budget->window_bytes;
}

static bool lags(const sf_consumer *consumer, const sf_consumer *leader)
{
    return !consumer->straggler && !consumer->spec.is_search && is_behind(consumer, leader, 0);
}

/* Whether a feed that is short of memory should wait for the feeds behind it. */
static bool waits_for_others(sf_consumer *leader)
{
    sf_stream *stream = leader->stream;
    sf_budget *budget = &stream->budget;
    bool others = sf_budget_misses_peers(budget);
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        others |= lags(consumer, leader);
    if (!others || !sf_ring_starved(leader->batch_queue.ring))
        return others;

    uint64_t waited_ms = budget->impatience / IMPATIENCE_PER_MS;
    if (waited_ms < PATIENCE_MS) {
        budget->held_up = true;
        sf_stream_wake(stream, budget->updated_ms + PATIENCE_MS - waited_ms);
        return true;
    }
    budget->peers_given_up = true;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        consumer->straggler |=
            lags(consumer, leader) && !sf_ring_starved(consumer->batch_queue.ring);
    return false;
}

/* The last resort of a feed in use, against loaders that were left open further on. */
static bool abandon_idle_feeds(const sf_consumer *needy)
{
    bool any = false;
    SF_LIST_EACH(sf_consumer, consumer, &needy->stream->consumers) {
        if (!consumer->straggler && is_idle(consumer) && !is_idle(needy))
            any = consumer->straggler = true;
    }
    return any;
}

sf_room sf_budget_reserve_window(sf_consumer *consumer, uint64_t bytes, bool due, uint64_t *offset)
{
    sf_stream *stream = consumer->stream;
    sf_budget *budget = &stream->budget;
    sf_arena_limits limits = {budget->window_bytes, budget->limit_bytes, due};
    if (bytes > budget->window_bytes)
        return SF_ROOM_NONE;
    if (sf_evict_and_acquire(stream, bytes, limits, SF_WORTH_NOTHING, offset))
        return SF_ROOM_GRANTED;
    if (!due)
        return SF_ROOM_LATER;
    budget->pressed = true;
    if (waits_for_others(consumer))
        return SF_ROOM_LATER;
    if (sf_evict_and_acquire(stream, bytes, limits, SF_WORTH_LITTLE, offset) ||
        (abandon_idle_feeds(consumer) &&
         sf_evict_and_acquire(stream, bytes, limits, SF_WORTH_NOTHING, offset)))
        return SF_ROOM_GRANTED;
    return SF_ROOM_NONE;
}

bool sf_budget_allows_batch(const sf_consumer *consumer)
{
    if (sf_budget_is_abandoned(consumer)) /* its windows would only evict each other */
        return false;
    uint64_t batch = consumer->largest_batch_bytes;
    uint64_t allowance = sf_min(sf_max(MAX_QUEUE_BYTES, queue_need_bytes(consumer)),
                                consumer->stream->budget.queue_bytes);
    return consumer->batch_queue.held_bytes + batch <= allowance ||
           sf_batch_queue_is_awaited(&consumer->batch_queue);
}

static bool refuse_batch(sf_consumer *consumer, uint32_t count, uint64_t bytes,
                         const char *obstacle)
{
    const sf_budget *budget = &consumer->stream->budget;
    uint64_t enough = 2 * consumer->batch_queue.held_bytes;
    SF_LIST_EACH(sf_consumer, other, &consumer->stream->consumers)
        enough += 2 * sf_max(other->largest_batch_bytes, bytes);
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SETTING,
                   "memory (%.1f MiB) has no room for a batch of %.2f MiB%s; "
                   "set memory=\"%" PRIu64 "MiB\" or more, or lower batch_size",
                   (double)budget->limit_bytes / SF_MIB, (double)bytes / SF_MIB, obstacle,
                   sf_max(enough, 2 * budget->limit_bytes) / SF_MIB + 1);
    for (const sf_sample_ref *ref = consumer->refs; ref < consumer->refs + count; ref++) {
        if (ref->range.bytes > bytes / 2)
            sf_failure_prefix(&failure, "%s, at byte %" PRIu64 ": a sample has %.2f MiB",
                              sf_url_redact(ref->dataset->shard_files[ref->shard].location).text,
                              ref->range.offset, (double)ref->range.bytes / SF_MIB);
    }
    sf_consumer_fail(consumer, &failure);
    return false;
}

/* Wait for loads to end or for other clients to release batches, but not for ever. */
static bool wait_for_room(sf_consumer *consumer, uint32_t count, uint64_t bytes)
{
    sf_stream *stream = consumer->stream;
    uint64_t now_ms = sf_reactor_now_ms(stream->reactor);
    uint64_t latest_ms = consumer->short_since_ms ? consumer->short_since_ms : now_ms;
    SF_LIST_EACH(sf_consumer, other, &stream->consumers)
        latest_ms = sf_max(latest_ms, other->batch_queue.fetching ? now_ms : other->active_ms);
    consumer->short_since_ms = stream->window_cache.loading ? now_ms : latest_ms;
    uint64_t deadline_ms =
        consumer->short_since_ms + stream->open.stream.datasets->access.stall_timeout_ms;
    if (now_ms >= deadline_ms)
        return refuse_batch(consumer, count, bytes, " beside the batches that other loaders hold");
    sf_stream_wake(stream, deadline_ms);
    return false;
}

static bool acquire_missing(sf_consumer *consumer, uint32_t count, uint32_t max_worth,
                            sf_range *room)
{
    sf_stream *stream = consumer->stream;
    uint64_t limit = stream->budget.limit_bytes;
    /* Eviction may take bytes that this very batch had. */
    for (;;) {
        room->bytes = sf_sample_refs_missing_bytes(consumer->refs, count);
        if (room->bytes == 0)
            return true;
        if (!sf_evict_and_acquire(stream, room->bytes, (sf_arena_limits){limit, limit, true},
                                  max_worth, &room->offset))
            return false;
        if (room->bytes == sf_sample_refs_missing_bytes(consumer->refs, count))
            return true;
        sf_arena_release(stream->window_cache.arena, room->offset, room->bytes);
    }
}

bool sf_budget_reserve_batch(sf_consumer *consumer, uint32_t count, uint64_t bytes, sf_range *room)
{
    sf_stream *stream = consumer->stream;
    sf_budget *budget = &stream->budget;
    bool awaited = sf_batch_queue_is_awaited(&consumer->batch_queue);
    uint64_t borrowed = awaited ? consumer->batch_queue.held_bytes : 0;
    if (bytes > consumer->largest_batch_bytes) {
        consumer->largest_batch_bytes = bytes;
        update_limits(stream);
    }
    if (bytes > budget->limit_bytes)
        return refuse_batch(consumer, count, bytes, "");
    /* The client may have released what looks borrowed, and asked for more, since the pump began.
     */
    if (borrowed && sf_ring_collect(consumer->batch_queue.ring) > consumer->batch_queue.freed) {
        sf_stream_wake(stream, 0);
        return false;
    }
    static const char beside_its_own[] = " beside those that this loader has not released";
    bool shared = stream->consumers.next != stream->consumers.prev;
    if (borrowed && borrowed + bytes > budget->limit_bytes / (shared ? 2 : 1))
        return refuse_batch(consumer, count, bytes, beside_its_own);

    if (acquire_missing(consumer, count, awaited ? SF_WORTH_ALL : SF_WORTH_NOTHING, room)) {
        consumer->short_since_ms = 0;
        return true;
    }
    budget->pressed = true;
    if (awaited && !shared && !stream->window_cache.loading) /* nothing will ever come free */
        return refuse_batch(consumer, count, bytes, borrowed ? beside_its_own : "");
    return awaited && wait_for_room(consumer, count, bytes);
}
