#include "runtime/server/stream/eviction.h"

#include "runtime/server/stream/consumer.h"

/* `depth` counts the lane's visits before this one. */
static uint32_t worth_ahead(const sf_consumer *consumer, uint32_t depth)
{
    if (consumer->straggler && depth >= 2)
        return SF_WORTH_NOTHING;
    return SF_WORTH_LITTLE - (uint32_t)sf_min(depth, 100);
}

static void appraise_lane(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                          uint32_t depth)
{
    const sf_lane *lane = &lanes->lane[turn];
    bool current = lanes != consumer->next_lanes;
    bool counted = true;

    uint64_t taken = sf_weave_taken(&lanes->weave, lanes->lengths, turn);
    for (const sf_visit *visit = lane->first; visit; visit = visit->next, depth++) {
        sf_window *window = visit->window;
        uint64_t worth = worth_ahead(consumer, depth);
        counted &= visit != lane->uncounted;
        if (current && counted && visit->base <= lanes->due_round && window->table.count > 0) {
            uint64_t used = taken > visit->base ? taken - visit->base : 0;
            worth = SF_WORTH_ALL - SF_WORTH_ALL * used / window->table.count;
        }
        window->worth = (uint32_t)sf_max(window->worth, worth);
    }
}

static void appraise(sf_stream *stream)
{
    SF_LIST_EACH(sf_window, window, &stream->window_cache.held)
        window->worth = SF_WORTH_NOTHING;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count && !sf_budget_is_abandoned(consumer); i++) {
            for (uint32_t turn = 0; consumer->lanes[i] && turn < consumer->lanes[i]->count;
                 turn++) {
                appraise_lane(consumer, consumer->lanes[i], turn, 0);
                if (consumer->next_lanes)
                    appraise_lane(consumer, consumer->next_lanes, turn,
                                  consumer->lanes[i]->lane[turn].visits + 2);
            }
        }
    }
}

static sf_window *least_worth(sf_window_cache *window_cache)
{
    sf_window *least = NULL;
    SF_LIST_EACH(sf_window, window, &window_cache->held) {
        if (window->room.bytes && !window->load && (!least || window->worth < least->worth))
            least = window;
    }
    return least;
}

static bool has_straggler(sf_stream *stream)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        if (consumer->straggler)
            return true;
    }
    return false;
}

bool sf_evict_and_acquire(sf_stream *stream, uint64_t bytes, sf_arena_limits limits,
                          uint32_t max_worth, uint64_t *offset)
{
    sf_window_cache *window_cache = &stream->window_cache;
    bool spare_orphans = sf_budget_misses_peers(&stream->budget) && max_worth == SF_WORTH_NOTHING;
    bool appraised = false;
    while (!sf_arena_acquire(window_cache->arena, bytes, limits, offset)) {
        sf_link *orphan = spare_orphans ? NULL : sf_list_pop(&window_cache->orphans);
        if (orphan) {
            sf_window_drop(SF_CONTAINER(orphan, sf_window, link));
            continue;
        }
        if (max_worth == SF_WORTH_NOTHING && !has_straggler(stream))
            return false;
        if (!appraised)
            appraise(stream);
        appraised = true;
        sf_window *victim = least_worth(window_cache);
        if (!victim || victim->worth > max_worth)
            return false;
        sf_window_evict(victim);
    }
    return true;
}
