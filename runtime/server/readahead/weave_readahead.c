#include "runtime/server/readahead/weave_readahead.h"

#include "runtime/server/readahead/loads.h"
#include "runtime/server/stream/stragglers.h"

#include <stdlib.h>

/* To follow is to queue a window that is in the window cache already. That takes no new memory.
 * Following goes further ahead than loading, so that a consumer which lags keeps hold of what the
 * others have read. */
typedef enum {
    LOADING,
    FOLLOWING,
} purpose;

static uint32_t max_windows(const sf_lanes *lanes, purpose why)
{
    return (uint32_t)sf_max(3 * (uint64_t)lanes->count, 2048) * (why == FOLLOWING ? 2 : 1);
}

/* The budget does not bound a lane that takes no memory, or whose memory others may evict. Such a
 * lane queues at most two windows. */
static bool lane_is_full(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                         purpose why)
{
    bool unbuffered = why == LOADING && !sf_lanes_take_bytes(lanes, turn);
    return (consumer->standing.is_straggler || unbuffered) && lanes->lane[turn].window_count >= 2;
}

/* During startup, a lane loads a further window only when the first batch is stalled and needs it.
 */
static bool startup_allows(const sf_consumer *consumer, const sf_lanes *lanes, const sf_lane *lane,
                           bool due, purpose why)
{
    if (consumer->startup == SF_STARTUP_DONE || why == FOLLOWING || !lane->has_had_window)
        return true;
    return due && !lane->uncounted && lanes->stalled_turn != SF_NO_TURN;
}

/* Of the lanes that may queue another window, the one that runs out first, or SF_NO_TURN. If all
 * lanes are exhausted, *end_time is when the last one runs out. Otherwise it is SF_NEVER. */
static uint32_t first_to_run_out(const sf_consumer *consumer, const sf_lanes *lanes, purpose why,
                                 uint64_t *end_time)
{
    uint32_t best = SF_NO_TURN;
    uint64_t best_time = SF_NEVER;
    *end_time = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        uint64_t time = lane->run_out_time;
        if (lane->state == SF_LANE_EXHAUSTED) {
            *end_time = sf_max(*end_time, time);
            continue;
        }
        *end_time = SF_NEVER;
        /* Lanes that have found only empty windows take turns, so that each finishes a pass. */
        bool is_sooner =
            best == SF_NO_TURN || time < best_time ||
            (time == best_time && lane->nth < lanes->lane[best].nth && lane->queued_end == 0);
        if (!is_sooner || lane->passive)
            continue;
        bool due = lanes != consumer->sequencer.next_lanes && time <= lanes->needed_time;
        if ((due || !lane_is_full(consumer, lanes, turn, why)) &&
            startup_allows(consumer, lanes, lane, due, why)) {
            best = turn;
            best_time = time;
        }
    }
    return best;
}

static sf_lanes *next_epoch_lanes(sf_consumer *consumer, purpose why)
{
    if (consumer->standing.is_straggler || (consumer->startup != SF_STARTUP_DONE && why == LOADING))
        return NULL;
    sf_lanes *lanes = sf_sequencer_next_lanes(&consumer->sequencer);
    /* The trainer may stop after this epoch, so load only what the next one's first steps need. */
    return lanes && (why == FOLLOWING || lanes->window_count < sf_max(lanes->count, 4)) ? lanes
                                                                                        : NULL;
}

/* Find the window that the consumer needs soonest from `current`, or from the next epoch's lanes
 * once those are exhausted. */
static bool soonest_window(sf_consumer *consumer, sf_lanes *current, purpose why, sf_want *out)
{
    sf_lanes *lanes = current;
    uint64_t start_time = 0; /* of `lanes`, on the clock of `current` */
    uint64_t end_time;
    uint32_t turn = first_to_run_out(consumer, lanes, why, &end_time);
    if (end_time != SF_NEVER) {
        start_time = sf_max(end_time, current->needed_time + 1);
        lanes = next_epoch_lanes(consumer, why);
        if (!lanes)
            return false;
        turn = first_to_run_out(consumer, lanes, why, &end_time);
    }
    /* To pass over a lane that waits for a scan would reserve memory out of delivery order. */
    if (turn == SF_NO_TURN || lanes->lane[turn].state != SF_LANE_READY)
        return false;
    const sf_sequencer *sequencer = &consumer->sequencer;
    uint64_t time = start_time + lanes->lane[turn].run_out_time;
    *out =
        (sf_want){consumer, lanes, turn, sequencer->ops->distance(sequencer, current, turn, time)};
    return out->distance != SF_NEVER;
}

/* As soonest_window(), within the limits on how far a consumer reads ahead. */
static bool next_want(sf_consumer *consumer, sf_lanes *lanes, purpose why, sf_want *out)
{
    if (!lanes || lanes->is_fast_forwarding ||
        consumer->stream->windows_in_run >= SF_MAX_WINDOWS_A_RUN ||
        sf_consumer_is_abandoned(consumer) || !soonest_window(consumer, lanes, why, out))
        return false;
    /* During a seek, the index may yet move the lanes past what would be read ahead. */
    bool may_fast_forward =
        consumer->sequencer.is_seeking && sf_piece_counts_know_all(&lanes->source->counts);
    return out->distance == 0 ||
           (!may_fast_forward && out->lanes->window_count < max_windows(out->lanes, why));
}

/* Whether a window is known from the index alone, and its bytes should be fetched. Until a seek has
 * reached its position, it needs only counts. */
static bool lacks_bytes(const sf_want *wanted, const sf_window *window)
{
    const sf_sequencer *sequencer = &wanted->consumer->sequencer;
    return sf_window_is_unfetched(window) && sf_lanes_take_bytes(wanted->lanes, wanted->turn) &&
           sequencer->reached == sequencer->position;
}

static void follow_all(sf_stream *stream)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++) {
            sf_want wanted;
            sf_window *window;
            while (next_want(consumer, consumer->sequencer.lanes[i], FOLLOWING, &wanted) &&
                   (window = sf_want_find(&wanted)) && !lacks_bytes(&wanted, window) &&
                   sf_want_enqueue(&wanted, window)) {
            }
        }
    }
}

/* Keep passive lanes up with the windows that other consumers have loaded. */
static void follow_passively(sf_consumer *consumer, uint32_t number)
{
    sf_lanes *lanes = consumer->sequencer.lanes[number];
    /* A failure stops the consumer, which frees its lanes. */
    for (uint32_t turn = 0; lanes && consumer->running && turn < lanes->count; turn++) {
        sf_want wanted = {consumer, lanes, turn, 1};
        const sf_lane *lane = &lanes->lane[turn];
        sf_window *window;
        while (lane->passive && lane->state == SF_LANE_READY &&
               !lane_is_full(consumer, lanes, turn, FOLLOWING) &&
               lanes->window_count < max_windows(lanes, FOLLOWING) &&
               (window = sf_want_find(&wanted)) && sf_want_enqueue(&wanted, window)) {
        }
    }
}

/* Ask the index for the next table of every lane at once. Otherwise they would come one round trip
 * at a time. */
static void ask_for_tables(const sf_lanes *lanes)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        sf_scan_result table;
        sf_failure ignored;
        uint64_t origin;
        if (lane->state == SF_LANE_READY && !lane->passive &&
            sf_mix_source_look_up(lanes->source, &lane->piece, lane->offset, &table,
                                  sf_lanes_take_bytes(lanes, turn) ? &origin : NULL, &ignored) == 0)
            free(table.spans);
    }
}

/* Returns false if the fetch has to wait. */
static bool fetch_bytes(const sf_want *wanted, sf_window *window)
{
    sf_fetch_result result = sf_want_fetch(wanted, window);
    if (result == SF_FETCH_NEEDS_TABLE)
        ask_for_tables(wanted->lanes);
    return result == SF_FETCH_SETTLED;
}

/* Queue a window from the window cache, the index or a new scan. Returns false if that has to wait,
 * or has failed the consumer. */
static bool load(sf_stream *stream, const sf_want *wanted)
{
    sf_lanes *lanes = wanted->lanes;
    const sf_lane *lane = &lanes->lane[wanted->turn];
    sf_window *window = sf_want_find(wanted);
    sf_failure failure;
    int rc = window ? 0
                    : sf_window_cache_look_up(&stream->window_cache, lanes->source, &lane->piece,
                                              lane->offset, &window, &failure);
    if (rc == SF_NEEDS_SCAN)
        return sf_want_scan(wanted);
    if (rc == SF_PENDING)
        ask_for_tables(lanes);
    if (rc < 0 && wanted->distance == 0) {
        stream->window_cache.retire_stream = true;
        sf_consumer_fail(wanted->consumer, &failure);
    }
    return rc == 0 && (!lacks_bytes(wanted, window) || fetch_bytes(wanted, window)) &&
           sf_want_enqueue(wanted, window);
}

/* Fetch the bytes of each lane's first window, where it was queued without them: during a seek, or
 * before a rank that uses the lane had joined. */
static void fetch_first_windows(sf_consumer *consumer, sf_lanes *lanes)
{
    if (!lanes || !lanes->has_unfetched || consumer->sequencer.is_seeking ||
        consumer->startup != SF_STARTUP_DONE || consumer->standing.is_straggler)
        return;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_want wanted = {consumer, lanes, turn, 1};
        const sf_window_ref *first = lanes->lane[turn].first;
        if (first && lacks_bytes(&wanted, first->window) && !fetch_bytes(&wanted, first->window))
            return;
    }
}

/* Find the nearest want among the lanes that have not been refused in this run. */
static bool nearest_want(sf_stream *stream, uint64_t max_distance, sf_want *out)
{
    bool found = false;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++) {
            sf_want wanted;
            if (consumer->sequencer.lanes[i] && !consumer->sequencer.lanes[i]->was_refused &&
                next_want(consumer, consumer->sequencer.lanes[i], LOADING, &wanted) &&
                wanted.distance <= max_distance && (!found || wanted.distance < out->distance)) {
                *out = wanted;
                found = true;
            }
        }
    }
    return found;
}

static void prepare_run(sf_stream *stream)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++) {
            follow_passively(consumer, i);
            fetch_first_windows(consumer, consumer->sequencer.lanes[i]);
            if (consumer->sequencer.lanes[i])
                consumer->sequencer.lanes[i]->was_refused = false;
        }
    }
    if (!sf_stream_keeps_unreferenced(stream))
        sf_window_cache_drop_unreferenced(&stream->window_cache);
}

void sf_weave_readahead_run(sf_stream *stream)
{
    follow_all(stream);
    prepare_run(stream);
    /* Once a load is refused, only windows that are needed now may overtake it. */
    uint64_t max_distance = UINT64_MAX;
    for (sf_want wanted = {0}; nearest_want(stream, max_distance, &wanted);) {
        uint32_t number = wanted.lanes->source->number;
        if (load(stream, &wanted)) {
            follow_all(stream);
        } else if (wanted.consumer->running) {
            wanted.consumer->sequencer.lanes[number]->was_refused = true;
            max_distance = 0;
        }
    }
}
