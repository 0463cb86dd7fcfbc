#include "runtime/readahead.h"

#include "runtime/feed.h"

/* Requests for read-ahead let those go first that are needed within this time. */
enum {
    READAHEAD_DEADLINE_MS = 1000
};

/* A lane's next window. */
typedef struct {
    sf_server_feed *feed;
    sf_lanes *lanes;
    uint32_t turn;
    uint64_t distance; /* in rounds of the weave; 0 if it is due */
} want;

/* Following means taking windows that are there already. It costs no memory, and goes further
 * than loading so that a feed which lags keeps hold of what the others have read. */
typedef enum {
    LOADING,
    FOLLOWING,
} purpose;

static uint32_t most_visits(const sf_lanes *lanes, purpose why)
{
    return (uint32_t)sf_max(3 * (uint64_t)lanes->count, 2048) * (why == FOLLOWING ? 2 : 1);
}

/* Where the budget sets no bound, because the lane takes no memory or may lose it. */
static bool lane_is_full(const sf_server_feed *feed, const sf_lane *lane, uint32_t turn,
                         purpose why)
{
    bool unbuffered = why == LOADING && turn >= feed->stream->budget.buffered_lanes;
    return (feed->straggler || unbuffered) && lane->visits >= 2;
}

static bool pace_allows(const sf_server_feed *feed, const sf_lane *lane, bool due, purpose why)
{
    if (feed->pace == SF_PACE_FULL || why == FOLLOWING || !lane->visited)
        return true;
    return due && !lane->uncounted && feed->stalled_turn != SF_NO_TURN;
}

/* The lane that runs out first, or SF_NO_TURN. *end is where the last lane runs out, or
 * UINT64_MAX if some lane has windows left. */
static uint32_t shortest_lane(const sf_server_feed *feed, const sf_lanes *lanes, purpose why,
                              uint64_t *end)
{
    uint32_t best = SF_NO_TURN;
    uint64_t best_reach = UINT64_MAX;
    *end = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        if (lane->state == SF_LANE_EXHAUSTED) {
            *end = sf_max(*end, lane->reach);
            continue;
        }
        *end = UINT64_MAX;
        bool due = lanes == feed->lanes && lane->reach <= feed->due_round;
        if (lane->reach < best_reach && (due || !lane_is_full(feed, lane, turn, why)) &&
            pace_allows(feed, lane, due, why)) {
            best = turn;
            best_reach = lane->reach;
        }
    }
    return best;
}

static bool past_last_epoch(const sf_server_feed *feed, uint64_t round)
{
    uint64_t size = feed->stream->order.settings.epoch_size;
    return size && round * feed->lanes->count / size >= feed->spec.end_epoch;
}

static sf_lanes *next_epoch_lanes(sf_server_feed *feed, purpose why)
{
    if (feed->epoch + 1 == feed->spec.end_epoch || feed->straggler ||
        (feed->pace != SF_PACE_FULL && why == LOADING))
        return NULL;
    if (!feed->next_lanes)
        feed->next_lanes = sf_lanes_open(&feed->stream->store, feed->epoch + 1, NULL, 0);
    /* The trainer may stop here, so load only what its first steps would wait for. */
    sf_lanes *lanes = feed->next_lanes;
    return lanes && (why == FOLLOWING || lanes->visits < sf_max(lanes->count, 4)) ? lanes : NULL;
}

static bool next_want(sf_server_feed *feed, purpose why, want *out)
{
    sf_lanes *lanes = feed->lanes;
    if (!lanes || sf_budget_is_abandoned(feed))
        return false;
    uint64_t end;
    uint64_t before = 0; /* rounds before those of `lanes` */
    uint32_t turn = shortest_lane(feed, lanes, why, &end);
    if (end != UINT64_MAX) {
        before = sf_max(end, feed->due_round + 1);
        lanes = next_epoch_lanes(feed, why);
        if (!lanes)
            return false;
        turn = shortest_lane(feed, lanes, why, &end);
    }
    /* Passing over a lane that waits for a scan would reserve memory out of delivery order. */
    if (turn == SF_NO_TURN || lanes->lane[turn].state != SF_LANE_READY)
        return false;
    uint64_t round = before + lanes->lane[turn].reach;
    *out = (want){feed, lanes, turn, round > feed->due_round ? round - feed->due_round : 0};
    return out->distance == 0 ||
           (lanes->visits < most_visits(lanes, why) && !past_last_epoch(feed, round));
}

static sf_window *find_window(const want *wanted)
{
    const sf_lane *lane = &wanted->lanes->lane[wanted->turn];
    return sf_store_find(wanted->lanes->store, lane->piece.shard, lane->piece.start + lane->offset);
}

static bool visit(const want *wanted, sf_window *window)
{
    if (!window || !sf_lanes_append(wanted->lanes, wanted->turn, window)) {
        sf_server_feed_fail_for_memory(wanted->feed);
        return false;
    }
    if (window->scanned) /* no load will end to ask for the pump that counts it */
        sf_stream_wake(wanted->feed->stream, 0);
    return true;
}

static void follow_all(sf_stream *stream)
{
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        want wanted;
        sf_window *window;
        while (next_want(feed, FOLLOWING, &wanted) && (window = find_window(&wanted)) &&
               visit(&wanted, window)) {
        }
    }
}

/* Whether a weave stands still for this very window. */
static bool is_awaited(const want *wanted)
{
    const sf_server_feed *feed = wanted->feed;
    return wanted->lanes == feed->lanes && wanted->turn == feed->stalled_turn &&
           !feed->lanes->lane[wanted->turn].uncounted;
}

static bool load(sf_stream *stream, const want *wanted)
{
    sf_store *store = &stream->store;
    sf_window *window = find_window(wanted);
    if (window)
        return visit(wanted, window);
    if (store->loading >= sf_readahead_max_loads(stream) && !is_awaited(wanted))
        return false;

    const sf_lane *lane = &wanted->lanes->lane[wanted->turn];
    sf_window_shape shape = sf_store_shape(store, &lane->piece, lane->offset);
    bool due = wanted->distance == 0;
    sf_range room = {0};
    if (wanted->turn < stream->budget.buffered_lanes) {
        sf_room answer = sf_budget_reserve_window(wanted->feed, shape.capacity, due, &room.offset);
        if (answer == SF_ROOM_LATER)
            return false;
        room.bytes = answer == SF_ROOM_GRANTED ? shape.capacity : 0;
    }
    uint64_t deadline_ms = sf_reactor_now_ms(stream->reactor) + (due ? 0 : READAHEAD_DEADLINE_MS);
    return visit(wanted, sf_store_load(store, lane->piece.shard, &shape, room, deadline_ms));
}

/* The nearest want of the feeds that have not been turned down in this run. */
static bool nearest_want(sf_stream *stream, uint64_t most_distance, want *out)
{
    bool found = false;
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        want wanted;
        if (!feed->turned_down && next_want(feed, LOADING, &wanted) &&
            wanted.distance <= most_distance && (!found || wanted.distance < out->distance)) {
            *out = wanted;
            found = true;
        }
    }
    return found;
}

void sf_readahead_run(sf_stream *stream)
{
    follow_all(stream);
    if (!sf_budget_keeps_orphans(stream))
        sf_store_drop_orphans(&stream->store);

    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds)
        feed->turned_down = false;
    /* Once a want is turned down, none that is further off may pass it. */
    uint64_t most_distance = UINT64_MAX;
    for (want wanted = {0}; nearest_want(stream, most_distance, &wanted);) {
        if (load(stream, &wanted)) {
            follow_all(stream);
        } else {
            wanted.feed->turned_down = true;
            most_distance = 0;
        }
    }
}
