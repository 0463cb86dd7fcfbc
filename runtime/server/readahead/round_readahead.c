#include "runtime/server/readahead/round_readahead.h"

#include "runtime/server/lanes/fetch_choice.h"
#include "runtime/server/lanes/round_queue.h"
#include "runtime/server/readahead/loads.h"
#include "runtime/server/stream/stragglers.h"

enum {
    /* To judge a window, the rounds of its whole life have to be built. */
    COUNTED_WINDOWS = 4,
    COUNTED_WINDOWS_IN_ALL = 64,
    /* A consumer that lags keeps hold of what the others have read. */
    FOLLOWED_WINDOWS_IN_ALL = 4096,
    SCANNED_WINDOWS_IN_ALL = 2048,
    UNBUFFERED_ROUNDS = 2,
};

static bool is_active(const sf_consumer *consumer, const sf_lanes *lanes)
{
    return lanes && !lanes->is_fast_forwarding && !sf_consumer_is_abandoned(consumer);
}

/* Whether the lane's next window may be queued, if the lanes may have `in_all` windows together. */
static bool has_room(const sf_consumer *consumer, const sf_lanes *lanes, const sf_lane *lane,
                     uint32_t in_all)
{
    if (lane->state != SF_LANE_READY || consumer->stream->windows_in_run >= SF_MAX_WINDOWS_A_RUN)
        return false;
    if (lane->run_out_time <= lanes->needed_time)
        return true;
    /* The budget does not bound a straggler, since the others may evict its windows. */
    if (consumer->standing.is_straggler)
        return lane->window_count < 2;
    return lane->window_count < COUNTED_WINDOWS || lane->window_count * lanes->count < in_all;
}

/* Whether only a scan can tell the count of the lane's next window. */
static bool is_unknown(const sf_lanes *lanes, const sf_lane *lane)
{
    const sf_piece_counts *counts = &lanes->source->counts;
    sf_window_id id = sf_piece_counts_id(counts, &lane->piece, lane->piece.start + lane->offset);
    sf_table_record ignored;
    return !sf_piece_counts_know_all(counts) && !sf_table_store_find(&counts->store, id, &ignored);
}

/* Queue the lane's next windows for as long as they are in the window cache, or their counts are
 * known. Returns false if that has failed the consumer. */
static bool queue_known(sf_consumer *consumer, sf_lanes *lanes, uint32_t turn)
{
    sf_stream *stream = consumer->stream;
    sf_lane *lane = &lanes->lane[turn];
    const sf_want wanted = {consumer, lanes, turn, 1};
    lane->needs_scan = false;
    while (has_room(consumer, lanes, lane, FOLLOWED_WINDOWS_IN_ALL)) {
        bool is_due = lane->run_out_time <= lanes->needed_time;
        sf_window *window = sf_want_find(&wanted);
        /* Each count may take a request for a table, so the first batch asks only for its own. */
        bool looks_up = is_due || (consumer->startup == SF_STARTUP_DONE &&
                                   has_room(consumer, lanes, lane, COUNTED_WINDOWS_IN_ALL));
        if (!window && !looks_up) {
            lane->needs_scan = is_unknown(lanes, lane);
            break;
        }
        sf_failure failure;
        int rc = window ? 0
                        : sf_window_cache_look_up(&stream->window_cache, lanes->source,
                                                  &lane->piece, lane->offset, &window, &failure);
        lane->needs_scan = rc == SF_NEEDS_SCAN;
        if (rc < 0 && is_due) {
            stream->window_cache.retire_stream = true;
            sf_consumer_fail(consumer, &failure);
            return false;
        }
        if (rc != 0)
            break;
        if (!sf_want_enqueue(&wanted, window))
            return false;
    }
    return true;
}

static sf_table_need need_of(const sf_consumer *consumer, const sf_lanes *lanes,
                             const sf_lane *lane)
{
    const sf_round_queue *rounds = &lanes->rounds;
    uint64_t round_end =
        sf_lanes_time(lanes, rounds->pass, (rounds->number + 1) * SF_ROUND_TICKS - 1);
    if (lanes->stalled_turn != SF_NO_TURN && lane->run_out_time <= round_end)
        return sf_batch_queue_is_awaited(&consumer->batch_queue) ? SF_NEED_WAITING : SF_NEED_NOW;
    uint64_t soon_time = lanes->needed_time + lanes->source->order.window_rounds * SF_ROUND_TICKS;
    return consumer->startup == SF_STARTUP_DONE && lane->run_out_time <= soon_time ? SF_NEED_SOON
                                                                                   : SF_NEED_LATER;
}

/* Tell the peers of each lane whose next count is lacking, and which one of them should scan. */
static void await_peers(sf_consumer *consumer, sf_lanes *lanes)
{
    sf_peers *peers = &consumer->stream->peers;
    for (uint32_t turn = 0; peers->channel && turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        if (!lane->needs_scan)
            continue;
        const sf_lacking_table lacking = {
            .feed = &consumer->spec,
            .lanes = lanes,
            .turn = turn,
            .piece = &lane->piece,
            .nth = lane->nth,
            .offset = lane->offset,
            .need = need_of(consumer, lanes, lane),
            .wait = &lane->wait,
        };
        sf_peers_await(peers, &lacking);
    }
    sf_peers_offer(peers, lanes);
}

static void queue_all_known(sf_consumer *consumer, uint32_t source)
{
    sf_lanes *lanes = consumer->sequencer.lanes[source];
    if (!is_active(consumer, lanes))
        return;
    lanes->was_refused = false;
    /* With thousands of lanes, looking every unknown window up again would dominate each pump. */
    uint64_t knowledge = consumer->stream->peers.counters.tables_received +
                         sf_piece_counts_know_all(&lanes->source->counts);
    bool has_learned = knowledge != lanes->knowledge;
    lanes->knowledge = knowledge;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        if ((has_learned || !lanes->lane[turn].needs_scan) && !queue_known(consumer, lanes, turn))
            return;
    }
    await_peers(consumer, lanes);
    if (lanes->has_unfetched && sf_fetch_choice_needs_rounds(lanes, &consumer->spec.split) &&
        !consumer->sequencer.is_seeking)
        sf_round_queue_build_ahead(lanes);
}

/* Let every consumer queue a window that one of them has begun to scan, and the next ones. */
static void follow(sf_stream *stream, uint32_t source, uint32_t turn)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        sf_lanes *lanes = consumer->sequencer.lanes[source];
        if (is_active(consumer, lanes))
            queue_known(consumer, lanes, turn);
    }
}

static bool may_scan(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn)
{
    const sf_lane *lane = &lanes->lane[turn];
    if (!lane->needs_scan || !has_room(consumer, lanes, lane, SCANNED_WINDOWS_IN_ALL) ||
        sf_peers_will_scan(&consumer->stream->peers, &consumer->spec, lanes, turn))
        return false;
    if (consumer->startup != SF_STARTUP_DONE)
        return lane->run_out_time <= lanes->needed_time && lanes->stalled_turn != SF_NO_TURN;
    /* The budget does not bound the scans of a lane that takes no memory. */
    return lanes->source->buffered[turn] ||
           lane->run_out_time <= lanes->needed_time + UNBUFFERED_ROUNDS * SF_ROUND_TICKS;
}

/* The lane's first queued window whose bytes should be fetched, or NULL. Until the second batch,
 * the planner fetches what it needs by itself. */
static sf_window_ref *first_to_fetch(const sf_consumer *consumer, const sf_lanes *lanes,
                                     uint32_t turn)
{
    const sf_stream *stream = consumer->stream;
    const sf_lane *lane = &lanes->lane[turn];
    if (!lanes->has_unfetched || consumer->startup != SF_STARTUP_DONE ||
        consumer->sequencer.is_seeking)
        return NULL;
    for (sf_window_ref *queued = lane->first; queued != lane->uncounted; queued = queued->next) {
        /* Most windows of a large job are other machines', and this spares a look at each. */
        if ((queued->choice == SF_FETCH_SINGLY &&
             queued->ownership_generation == stream->ownership.generation) ||
            !sf_window_is_unfetched(queued->window))
            continue;
        sf_fetch_choice choice =
            sf_choose_fetch(lanes, turn, queued, &consumer->spec.split, &stream->ownership);
        if (choice != SF_FETCH_SINGLY)
            return choice == SF_FETCH_WHOLE ? queued : NULL; /* later ones are undecided too */
    }
    return NULL;
}

/* When the window is due that the lane would load next, or SF_NEVER if there is none. *queued is
 * that window if it only has to be fetched, and NULL if it has to be scanned. */
static uint64_t next_load(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                          sf_window_ref **queued)
{
    *queued = first_to_fetch(consumer, lanes, turn);
    if (*queued)
        return sf_lanes_start_time(lanes, *queued);
    return may_scan(consumer, lanes, turn) ? lanes->lane[turn].run_out_time : SF_NEVER;
}

/* The loads of one consumer and source that are due soonest, and all in the same round. */
typedef struct {
    sf_consumer *consumer;
    uint32_t source;
    uint64_t last_time, distance;
} group;

/* Whether the sequencer waits for a window that is not loading yet. That one may exceed the limit
 * on loads. */
static bool is_held_up(const sf_lanes *lanes)
{
    return lanes->stalled_turn != SF_NO_TURN && !lanes->lane[lanes->stalled_turn].uncounted;
}

static group soonest_group(sf_consumer *consumer, uint32_t source)
{
    const sf_sequencer *sequencer = &consumer->sequencer;
    sf_lanes *lanes = sequencer->lanes[source];
    group none = {.distance = SF_NEVER};
    const sf_stream *stream = consumer->stream;
    if (!is_active(consumer, lanes) || lanes->was_refused ||
        (stream->window_cache.loading >= sf_readahead_max_loads(stream) && !is_held_up(lanes)))
        return none;
    uint64_t time = SF_NEVER;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_window_ref *queued;
        time = sf_min(time, next_load(consumer, lanes, turn, &queued));
    }
    uint64_t distance =
        time == SF_NEVER ? SF_NEVER : sequencer->ops->distance(sequencer, lanes, 0, time);
    lanes->was_refused = distance == SF_NEVER; /* there is no need to look again in this run */
    return (group){consumer, source, sf_round_up(time, SF_ROUND_TICKS), distance};
}

/* Returns false if one of the loads has to wait, or has failed the consumer. */
static bool load_group(const group *loads)
{
    sf_consumer *consumer = loads->consumer;
    sf_lanes *lanes = consumer->sequencer.lanes[loads->source];
    bool has_all = true;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_window_ref *queued;
        if (next_load(consumer, lanes, turn, &queued) > loads->last_time)
            continue;
        const sf_want wanted = {consumer, lanes, turn, loads->distance};
        if (queued) {
            sf_fetch_result result = sf_want_fetch(&wanted, queued->window);
            if (result == SF_FETCH_NEEDS_ROOM)
                return false;
            if (result == SF_FETCH_SETTLED && sf_window_is_unfetched(queued->window))
                queued->choice = SF_FETCH_SINGLY;
            has_all &= result == SF_FETCH_SETTLED;
            continue;
        }
        /* Another lane may have read the same window meanwhile, for another pass. */
        if (!queue_known(consumer, lanes, turn))
            return false;
        if (next_load(consumer, lanes, turn, &queued) > loads->last_time || queued)
            continue;
        if (!sf_want_scan(&wanted))
            return false;
        follow(consumer->stream, loads->source, turn);
        if (!consumer->running)
            return false;
    }
    return has_all;
}

static group nearest_group(sf_stream *stream)
{
    group nearest = {.distance = SF_NEVER};
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++) {
            group own = soonest_group(consumer, i);
            nearest = own.distance < nearest.distance ? own : nearest;
        }
    }
    return nearest;
}

void sf_round_readahead_run(sf_stream *stream)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++)
            queue_all_known(consumer, i);
    }
    stream->window_cache.keeps_spent = sf_stream_keeps_unreferenced(stream);
    if (!stream->window_cache.keeps_spent)
        sf_window_cache_drop_unreferenced(&stream->window_cache);
    /* Once a load is refused, only windows that are needed now may overtake it. */
    uint64_t max_distance = SF_NEVER - 1;
    for (group loads; (loads = nearest_group(stream)).distance <= max_distance;) {
        if (!load_group(&loads) && loads.consumer->running) {
            loads.consumer->sequencer.lanes[loads.source]->was_refused = true;
            max_distance = 0;
        }
    }
}
