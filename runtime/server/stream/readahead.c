#include "runtime/server/stream/readahead.h"

#include "io/cache/block_cache.h"
#include "runtime/server/stream/admission.h"
#include "runtime/server/stream/stragglers.h"

#include <stdlib.h>

/* Requests for read-ahead let those go first that are needed within this time. */
enum {
    READAHEAD_DEADLINE_MS = 1000,
    MAX_WINDOWS_A_RUN = 8192, /* empty windows bring a lane no further, and could go on for ever */
    HORIZON_BATCHES = 1024,   /* a source of a mix is not read before it is so near */
};

/* A lane's next window. */
typedef struct {
    sf_consumer *consumer;
    sf_lanes *lanes;
    uint32_t turn;
    uint64_t distance; /* in rounds of a weave that ends, or else in positions; 0 if it is due */
} want;

/* Following means taking windows that are there already. It costs no memory, and goes further
 * than loading so that a feed which lags keeps hold of what the others have read. */
typedef enum {
    LOADING,
    FOLLOWING,
} purpose;

static uint32_t max_windows(const sf_lanes *lanes, purpose why)
{
    return (uint32_t)sf_max(3 * (uint64_t)lanes->count, 2048) * (why == FOLLOWING ? 2 : 1);
}

/* Where the budget sets no bound, because the lane takes no memory or may lose it. */
static bool lane_is_full(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                         purpose why)
{
    bool unbuffered = why == LOADING && !sf_lanes_take_bytes(lanes, turn);
    return (consumer->peer.is_straggler || unbuffered) && lanes->lane[turn].window_count >= 2;
}

static bool startup_allows(const sf_consumer *consumer, const sf_lanes *lanes, const sf_lane *lane,
                           bool due, purpose why)
{
    if (consumer->startup == SF_STARTUP_DONE || why == FOLLOWING || !lane->has_had_window)
        return true;
    return due && !lane->uncounted && lanes->stalled_turn != SF_NO_TURN;
}

/* The lane that runs out first, or SF_NO_TURN. *end is where the last lane runs out, or
 * UINT64_MAX if some lane has windows left. */
static uint32_t shortest_lane(const sf_consumer *consumer, const sf_lanes *lanes, purpose why,
                              uint64_t *end)
{
    uint32_t best = SF_NO_TURN;
    uint64_t best_reach = UINT64_MAX;
    *end = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        if (lane->state == SF_LANE_EXHAUSTED) {
            *end = sf_max(*end, lane->queued_end);
            continue;
        }
        *end = UINT64_MAX;
        /* Lanes of empty windows take turns, so that each gets through its first pass. */
        bool is_shorter = best == SF_NO_TURN || lane->queued_end < best_reach ||
                          (lane->queued_end == best_reach && lane->nth < lanes->lane[best].nth &&
                           best_reach == 0);
        if (!is_shorter || lane->passive)
            continue;
        bool due = lanes != consumer->next_lanes && lane->queued_end <= lanes->needed_time;
        if ((due || !lane_is_full(consumer, lanes, turn, why)) &&
            startup_allows(consumer, lanes, lane, due, why)) {
            best = turn;
            best_reach = lane->queued_end;
        }
    }
    return best;
}

static sf_lanes *next_epoch_lanes(sf_consumer *consumer, purpose why)
{
    if (consumer->epoch + 1 == consumer->spec.end_epoch || consumer->peer.is_straggler ||
        (consumer->startup != SF_STARTUP_DONE && why == LOADING))
        return NULL;
    if (!consumer->next_lanes)
        consumer->next_lanes =
            sf_lanes_open(&consumer->stream->window_cache, consumer->stream->sources,
                          &consumer->spec.split, consumer->epoch + 1, NULL, 0);
    /* The trainer may stop here, so load only what its first steps would wait for. */
    sf_lanes *lanes = consumer->next_lanes;
    return lanes && (why == FOLLOWING || lanes->window_count < sf_max(lanes->count, 4)) ? lanes
                                                                                        : NULL;
}

/* Passing over a lane that waits for a scan would reserve memory out of delivery order. */
static bool can_go_on(const sf_lanes *lanes, uint32_t turn)
{
    return turn != SF_NO_TURN && lanes->lane[turn].state == SF_LANE_READY;
}

static bool want_of_weave(sf_consumer *consumer, sf_lanes *lanes, purpose why, want *out)
{
    uint64_t needed_time = lanes->needed_time;
    uint64_t end;
    uint64_t before = 0; /* rounds before those of `lanes` */
    uint32_t turn = shortest_lane(consumer, lanes, why, &end);
    if (end != UINT64_MAX) {
        before = sf_max(end, needed_time + 1);
        lanes = next_epoch_lanes(consumer, why);
        if (!lanes)
            return false;
        turn = shortest_lane(consumer, lanes, why, &end);
    }
    if (!can_go_on(lanes, turn))
        return false;
    uint64_t round = before + lanes->lane[turn].queued_end;
    *out = (want){consumer, lanes, turn, round > needed_time ? round - needed_time : 0};
    return true;
}

static bool want_of_source(sf_consumer *consumer, sf_lanes *lanes, purpose why, want *out)
{
    const sf_schedule *schedule = &consumer->stream->schedule;
    const sf_split *split = &consumer->spec.split;
    uint32_t number = lanes->source->number;
    uint64_t horizon =
        consumer->position + (uint64_t)HORIZON_BATCHES * split->batch_size * split->world_size;
    uint64_t end;
    uint32_t turn = shortest_lane(consumer, lanes, why, &end);
    if (!can_go_on(lanes, turn))
        return false;
    uint64_t queued_end = lanes->lane[turn].queued_end;
    bool stalled = lanes->stalled_turn != SF_NO_TURN;
    bool due = queued_end <= lanes->needed_time && stalled;
    uint64_t position = sf_schedule_position(
        schedule, number, sf_max(queued_end * lanes->count + turn, lanes->weave.position));
    *out = (want){consumer, lanes, turn,
                  due ? 0 : sf_max(position, consumer->position + 1) - consumer->position};
    return due || (sf_schedule_position(schedule, number, lanes->weave.position) < horizon &&
                   position / lanes->source->order.settings.epoch_size < consumer->spec.end_epoch &&
                   position != SF_NEVER);
}

static bool next_want(sf_consumer *consumer, sf_lanes *lanes, purpose why, want *out)
{
    if (!lanes || lanes->is_fast_forwarding ||
        consumer->stream->windows_in_run >= MAX_WINDOWS_A_RUN || sf_consumer_is_abandoned(consumer))
        return false;
    bool found = sf_consumer_weaves(consumer) ? want_of_weave(consumer, lanes, why, out)
                                              : want_of_source(consumer, lanes, why, out);
    /* An index may yet move the lanes past what would be read ahead. */
    bool may_fast_forward = consumer->is_seeking && lanes->source->dataset->counts.knows_counts;
    return found && (out->distance == 0 || (!may_fast_forward && out->lanes->window_count <
                                                                     max_windows(out->lanes, why)));
}

static sf_window *find_window(const want *wanted)
{
    const sf_lanes *lanes = wanted->lanes;
    const sf_lane *lane = &lanes->lane[wanted->turn];
    return sf_window_cache_find(lanes->window_cache, lanes->source, &lane->piece, lane->offset);
}

static bool enqueue(const want *wanted, sf_window *window)
{
    if (!window || !sf_lanes_append(wanted->lanes, wanted->turn, window)) {
        sf_consumer_fail_for_memory(wanted->consumer);
        return false;
    }
    wanted->consumer->stream->windows_in_run++;
    if (sf_window_has_count(window)) { /* no load will end to ask for the pump that plans with it */
        sf_lanes_count_one(wanted->lanes, wanted->turn);
        sf_stream_wake(wanted->consumer->stream, 0);
    }
    return true;
}

/* A weave on its way to its place needs only counts, which the index gives. */
static bool lacks_bytes(const want *wanted, const sf_window *window)
{
    const sf_consumer *consumer = wanted->consumer;
    return sf_window_is_unfetched(window) && sf_lanes_take_bytes(wanted->lanes, wanted->turn) &&
           !(consumer->is_seeking && sf_consumer_weaves(consumer));
}

static void follow_all(sf_stream *stream)
{
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++) {
            want wanted;
            sf_window *window;
            while (next_want(consumer, consumer->lanes[i], FOLLOWING, &wanted) &&
                   (window = find_window(&wanted)) && !lacks_bytes(&wanted, window) &&
                   enqueue(&wanted, window)) {
            }
        }
    }
}

static void follow_passively(sf_consumer *consumer, uint32_t number)
{
    for (uint32_t turn = 0; consumer->lanes[number] && turn < consumer->lanes[number]->count;
         turn++) {
        want wanted = {consumer, consumer->lanes[number], turn, 1};
        const sf_lane *lane = &wanted.lanes->lane[turn];
        sf_window *window;
        while (lane->passive && lane->state == SF_LANE_READY &&
               !lane_is_full(consumer, wanted.lanes, turn, FOLLOWING) &&
               wanted.lanes->window_count < max_windows(wanted.lanes, FOLLOWING) &&
               (window = find_window(&wanted)) && enqueue(&wanted, window)) {
        }
    }
}

/* Whether a feed stands still for this very window. */
static bool is_awaited(const want *wanted)
{
    const sf_lanes *lanes = wanted->lanes;
    return wanted->turn == lanes->stalled_turn && !lanes->lane[wanted->turn].uncounted;
}

static bool may_start_load(const sf_stream *stream, const want *wanted)
{
    return stream->window_cache.loading < sf_readahead_max_loads(stream) || is_awaited(wanted);
}

static uint64_t deadline_of(const sf_stream *stream, const want *wanted)
{
    return sf_reactor_now_ms(stream->reactor) + (wanted->distance ? READAHEAD_DEADLINE_MS : 0);
}

static bool scan(sf_stream *stream, const want *wanted)
{
    sf_mix_source *source = wanted->lanes->source;
    const sf_lane *lane = &wanted->lanes->lane[wanted->turn];
    if (!may_start_load(stream, wanted))
        return false;
    sf_range room = {0};
    if (source->buffered[wanted->turn]) {
        uint64_t capacity = sf_mix_source_shape(source, &lane->piece, lane->offset).capacity;
        sf_admission answer =
            sf_admit_window(wanted->consumer, capacity, wanted->distance == 0, &room.offset);
        if (answer == SF_ADMISSION_LATER)
            return false;
        room.bytes = answer == SF_ADMISSION_GRANTED ? capacity : 0;
    }
    return enqueue(wanted, sf_window_cache_scan(&stream->window_cache, source, &lane->piece,
                                                lane->offset, room, deadline_of(stream, wanted)));
}

/* The lanes' next tables are asked for together, or they would come one round trip at a time. */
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

/* Fetch an unfetched window's bytes. Returns false if that has to wait. */
static bool fill(sf_stream *stream, const want *wanted, sf_window *window)
{
    sf_failure failure;
    int rc = sf_window_tabulate(window, &failure);
    if (rc == SF_PENDING)
        ask_for_tables(wanted->lanes);
    if (rc != 0 || !may_start_load(stream, wanted))
        return rc < 0; /* the batch that needs it will report that */
    sf_range room = {.bytes = sf_window_room_bytes(window)};
    sf_window_hold(window); /* making room drops unreferenced windows */
    sf_admission answer =
        sf_admit_window(wanted->consumer, room.bytes, wanted->distance == 0, &room.offset);
    sf_window_release(window);
    if (answer == SF_ADMISSION_GRANTED)
        sf_window_refill(window, room, deadline_of(stream, wanted));
    return answer != SF_ADMISSION_LATER;
}

static bool load(sf_stream *stream, const want *wanted)
{
    sf_lanes *lanes = wanted->lanes;
    const sf_lane *lane = &lanes->lane[wanted->turn];
    sf_window *window = find_window(wanted);
    sf_failure failure;
    int rc = window ? 0
                    : sf_window_cache_look_up(&stream->window_cache, lanes->source, &lane->piece,
                                              lane->offset, &window, &failure);
    if (rc == SF_NEEDS_SCAN)
        return scan(stream, wanted);
    if (rc == SF_PENDING)
        ask_for_tables(lanes);
    if (rc < 0 && wanted->distance == 0) {
        stream->window_cache.retire_stream = true;
        sf_consumer_fail(wanted->consumer, &failure);
    }
    return rc == 0 && (!lacks_bytes(wanted, window) || fill(stream, wanted, window)) &&
           enqueue(wanted, window);
}

/* Windows that were visited while the feed was arriving, or before a rank that uses them came. */
static void fill_first_windows(sf_consumer *consumer, sf_lanes *lanes)
{
    if (!lanes || !lanes->has_unfetched || consumer->is_seeking ||
        consumer->startup != SF_STARTUP_DONE || consumer->peer.is_straggler)
        return;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        want wanted = {consumer, lanes, turn, 1};
        const sf_window_ref *first = lanes->lane[turn].first;
        if (first && lacks_bytes(&wanted, first->window) &&
            !fill(consumer->stream, &wanted, first->window))
            return;
    }
}

/* The nearest want of the feeds that have not been turned down in this run. */
static bool nearest_want(sf_stream *stream, uint64_t max_distance, want *out)
{
    bool found = false;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        for (uint32_t i = 0; i < stream->source_count; i++) {
            want wanted;
            if (consumer->lanes[i] && !consumer->lanes[i]->was_refused &&
                next_want(consumer, consumer->lanes[i], LOADING, &wanted) &&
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
            fill_first_windows(consumer, consumer->lanes[i]);
            if (consumer->lanes[i])
                consumer->lanes[i]->was_refused = false;
        }
    }
    if (!sf_stream_keeps_unreferenced(stream))
        sf_window_cache_drop_unreferenced(&stream->window_cache);
}

static void update_cache_slack(sf_stream *stream)
{
    bool has_slack = true;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        has_slack &= !consumer->count_asked && !sf_ring_starved(consumer->batch_queue.ring);
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++)
        sf_block_cache_set_slack(stream->datasets[i].tenant.cache, has_slack);
}

void sf_readahead_run(sf_stream *stream)
{
    update_cache_slack(stream);
    stream->windows_in_run = 0;
    follow_all(stream);
    prepare_run(stream);
    /* Once a want is turned down, none that is further off may pass it. */
    uint64_t max_distance = UINT64_MAX;
    for (want wanted = {0}; nearest_want(stream, max_distance, &wanted);) {
        uint32_t number = wanted.lanes->source->number;
        if (load(stream, &wanted)) {
            follow_all(stream);
        } else if (wanted.consumer->running) {
            wanted.consumer->lanes[number]->was_refused = true;
            max_distance = 0;
        }
    }
}
