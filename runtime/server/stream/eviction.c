#include "runtime/server/stream/eviction.h"

#include "io/cache/spool_writer.h"
#include "runtime/server/stream/stragglers.h"

/* The cost of a window that is not due yet, and has `depth` windows before it in its lane. */
static uint32_t read_ahead_cost(const sf_consumer *consumer, uint32_t depth)
{
    if (consumer->standing.is_straggler && depth >= 2)
        return SF_EVICTION_FREE;
    return SF_EVICTION_CHEAP - (uint32_t)sf_min(depth, 100);
}

/* The samples that are left would take a request each. Hundreds of those are no cheaper than the
 * one request for a window that is not due yet, however small they are. */
static uint64_t cost_in_use(uint64_t count, uint64_t used)
{
    uint64_t left = count - sf_min(used, count);
    return sf_max(SF_EVICTION_FULL - SF_EVICTION_FULL * used / count,
                  sf_min(2 * left, SF_EVICTION_CHEAP));
}

static void score_lane(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                       uint32_t depth)
{
    const sf_lane *lane = &lanes->lane[turn];
    bool current = lanes != consumer->sequencer.next_lanes;
    bool counted = true;

    uint64_t taken = sf_lanes_taken(lanes, turn);
    for (const sf_window_ref *queued = lane->first; queued; queued = queued->next, depth++) {
        sf_window *window = queued->window;
        uint64_t cost = read_ahead_cost(consumer, depth);
        counted &= queued != lane->uncounted;
        if (current && counted && sf_lanes_start_time(lanes, queued) <= lanes->needed_time &&
            window->table.count > 0) {
            uint64_t used = taken > queued->base ? taken - queued->base : 0;
            cost = cost_in_use(window->table.count, used);
        }
        window->eviction_cost = (uint32_t)sf_max(window->eviction_cost, cost);
    }
}

static void score_windows(sf_stream *stream)
{
    SF_LIST_EACH(sf_window, window, &stream->window_cache.held)
        window->eviction_cost = SF_EVICTION_FREE;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        const sf_lanes *next = consumer->sequencer.next_lanes;
        for (uint32_t i = 0; i < stream->source_count && !sf_consumer_is_abandoned(consumer); i++) {
            const sf_lanes *lanes = consumer->sequencer.lanes[i];
            for (uint32_t turn = 0; lanes && turn < lanes->count; turn++) {
                score_lane(consumer, lanes, turn, 0);
                if (next)
                    score_lane(consumer, next, turn, lanes->lane[turn].window_count + 2);
            }
        }
    }
}

static sf_window *cheapest_window(sf_window_cache *window_cache)
{
    sf_window *cheapest = NULL;
    SF_LIST_EACH(sf_window, window, &window_cache->held) {
        if (window->bytes_state == SF_BYTES_RESIDENT &&
            (!cheapest || window->eviction_cost < cheapest->eviction_cost))
            cheapest = window;
    }
    return cheapest;
}

static bool has_straggler(sf_stream *stream)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        if (consumer->standing.is_straggler)
            return true;
    }
    return false;
}

bool sf_evict_and_acquire(sf_stream *stream, uint64_t bytes, sf_arena_limits limits,
                          uint32_t max_cost, uint64_t *offset)
{
    sf_window_cache *window_cache = &stream->window_cache;
    /* Ranks that have yet to start will need the windows that the others have finished with. */
    bool keeps_unreferenced =
        sf_straggler_wait_expects_more(&stream->straggler_wait) && max_cost == SF_EVICTION_FREE;
    bool is_scored = false;
    while (!sf_arena_acquire(window_cache->arena, bytes, limits, offset)) {
        sf_link *oldest = keeps_unreferenced ? NULL : sf_list_pop(&window_cache->unreferenced);
        if (oldest) {
            sf_window_drop(SF_CONTAINER(oldest, sf_window, link));
            continue;
        }
        if (max_cost == SF_EVICTION_FREE && !has_straggler(stream))
            return false;
        if (!is_scored)
            score_windows(stream);
        is_scored = true;
        sf_window *victim = cheapest_window(window_cache);
        if (!victim || victim->eviction_cost > max_cost)
            return false;
        if (sf_window_needs_spool(victim) && sf_spool_writers_lag()) {
            stream->budget.awaits_disk = true;
            sf_stream_wake(stream, sf_now_ms() + SF_SPOOL_LAG_MS);
            return false;
        }
        sf_window_evict(victim);
    }
    return true;
}
