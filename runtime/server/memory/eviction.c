#include "runtime/server/memory/eviction.h"

#include "runtime/server/stream/consumer.h"

/* `depth` counts the lane's visits before this one. */
static uint32_t worth_ahead(const sf_server_feed *feed, uint32_t depth)
{
    if (feed->straggler && depth >= 2)
        return SF_WORTH_NOTHING;
    return SF_WORTH_LITTLE - (uint32_t)sf_min(depth, 100);
}

static void appraise_lane(const sf_server_feed *feed, const sf_lanes *lanes, uint32_t turn,
                          uint32_t depth)
{
    const sf_lane *lane = &lanes->lane[turn];
    bool current = lanes != feed->next_lanes;
    bool counted = true;

    uint64_t taken = sf_weave_taken(&lanes->weave, lanes->lengths, turn);
    for (const sf_visit *visit = lane->first; visit; visit = visit->next, depth++) {
        sf_window *window = visit->window;
        uint64_t worth = worth_ahead(feed, depth);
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
    SF_LIST_EACH(sf_window, window, &stream->store.held)
        window->worth = SF_WORTH_NOTHING;
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        for (uint32_t i = 0; i < stream->part_count && !sf_budget_is_abandoned(feed); i++) {
            for (uint32_t turn = 0; feed->lanes[i] && turn < feed->lanes[i]->count; turn++) {
                appraise_lane(feed, feed->lanes[i], turn, 0);
                if (feed->next_lanes)
                    appraise_lane(feed, feed->next_lanes, turn,
                                  feed->lanes[i]->lane[turn].visits + 2);
            }
        }
    }
}

static sf_window *least_worth(sf_store *store)
{
    sf_window *least = NULL;
    SF_LIST_EACH(sf_window, window, &store->held) {
        if (window->room.bytes && !window->load && (!least || window->worth < least->worth))
            least = window;
    }
    return least;
}

static bool has_straggler(sf_stream *stream)
{
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        if (feed->straggler)
            return true;
    }
    return false;
}

bool sf_evict_and_acquire(sf_stream *stream, uint64_t bytes, sf_arena_limits limits,
                          uint32_t most_worth, uint64_t *offset)
{
    sf_store *store = &stream->store;
    bool spare_orphans = sf_budget_misses_peers(&stream->budget) && most_worth == SF_WORTH_NOTHING;
    bool appraised = false;
    while (!sf_arena_acquire(store->arena, bytes, limits, offset)) {
        sf_link *orphan = spare_orphans ? NULL : sf_list_pop(&store->orphans);
        if (orphan) {
            sf_window_drop(SF_CONTAINER(orphan, sf_window, link));
            continue;
        }
        if (most_worth == SF_WORTH_NOTHING && !has_straggler(stream))
            return false;
        if (!appraised)
            appraise(stream);
        appraised = true;
        sf_window *victim = least_worth(store);
        if (!victim || victim->worth > most_worth)
            return false;
        sf_window_evict(victim);
    }
    return true;
}
