#include "runtime/server/lanes/lanes.h"

#include <assert.h>
#include <stdlib.h>

static void set_queued_end(sf_lanes *lanes, uint32_t turn, uint64_t index)
{
    sf_lane *lane = &lanes->lane[turn];
    lane->queued_end = index;
    bool is_timed = lanes->has_rounds && lane->state != SF_LANE_EXHAUSTED;
    lane->run_out_time = is_timed ? sf_lanes_time(lanes, lane->piece.pass, lane->tick) : index;
}

/* In order 2 this stays within the lane's pass, or goes on to the start of the next. */
static void set_next_window(sf_lanes *lanes, uint32_t turn, uint64_t nth, uint64_t offset)
{
    const sf_order *order = &lanes->source->order;
    sf_lane *lane = &lanes->lane[turn];
    uint64_t epoch = lanes->has_rounds ? lane->piece.pass : lanes->epoch;
    bool exists = sf_order_piece(order, epoch, turn, nth, &lane->piece);
    if (!exists && lanes->has_rounds) {
        nth = offset = 0;
        exists = sf_order_piece(order, epoch + 1, turn, 0, &lane->piece);
        lane->tick = sf_lane_start_tick(order, turn);
    }
    sf_shard *earlier = lane->shard;
    lane->shard = exists ? &lanes->source->dataset->shard_files[lane->piece.shard] : NULL;
    if (exists)
        sf_shard_hold(lane->shard);
    if (earlier)
        sf_shard_release(earlier);
    lane->state = exists ? SF_LANE_READY : SF_LANE_EXHAUSTED;
    lane->nth = nth;
    lane->offset = offset;
    lane->frame = (sf_frame_start){0};
    lane->needs_scan = false;
    lane->wait = (sf_table_wait){0};
}

void sf_lanes_set_frame(sf_lanes *lanes, uint32_t turn, sf_frame_start frame)
{
    sf_lane *lane = &lanes->lane[turn];
    if (frame.stored == 0 || frame.decoded > lane->offset || !lane->shard)
        return;
    lane->frame = frame;
    sf_decompressors_add_frame(lane->shard, frame);
}

static void move_past_window(sf_lanes *lanes, uint32_t turn, const sf_scan_result *window)
{
    const sf_lane *lane = &lanes->lane[turn];
    bool more = window->piece_goes_on;
    set_next_window(lanes, turn, lane->nth + !more, more ? window->next_start : 0);
    sf_lanes_set_frame(lanes, turn, window->next_frame);
}

/* Whether only later passes have the window queued, and it would lie idle until then. A source
 * with hardly more pieces than lanes is nearly all in use at any time. */
static bool is_left_for_later(const sf_lanes *lanes, const sf_window_ref *spent)
{
    if (!lanes->has_rounds || !lanes->has_unfetched || sf_list_empty(&spent->window->queued) ||
        lanes->source->order.pieces <= lanes->count + lanes->count / 4)
        return false;
    SF_LIST_EACH(sf_window_ref, other, &spent->window->queued) {
        if (other->pass <= spent->pass)
            return false;
    }
    return true;
}

void sf_lanes_release_first(sf_lanes *lanes, uint32_t turn)
{
    sf_lane *lane = &lanes->lane[turn];
    sf_window_ref *queued = lane->first;
    lane->first = queued->next;
    lane->window_count--;
    lane->moved = true;
    lane->skipped += sf_scan_lost_samples(&queued->window->table);
    lanes->window_count--;
    lanes->released_windows++;
    sf_link_remove(&queued->link);
    if (is_left_for_later(lanes, queued))
        sf_window_unload(queued->window);
    sf_window_release(queued->window);
    free(queued);
}

void sf_lanes_place(sf_lanes *lanes, uint32_t turn, uint64_t nth, uint64_t offset, uint64_t before)
{
    sf_lane *lane = &lanes->lane[turn];
    while (lane->first)
        sf_lanes_release_first(lanes, turn);
    lane->uncounted = lane->unspent = NULL;
    lane->piece.pass = lanes->epoch;
    lane->tick = before;
    set_next_window(lanes, turn, nth, offset);
    lanes->lengths[turn].samples = lanes->has_rounds ? 0 : before;
    set_queued_end(lanes, turn, lanes->lengths[turn].samples);
}

void sf_lanes_enter_pass(sf_lanes *lanes, uint64_t pass)
{
    lanes->epoch = pass;
    lanes->needed_time = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        lanes->lane[turn].moved = true;
        set_queued_end(lanes, turn, lanes->lane[turn].queued_end);
    }
}

sf_lanes *sf_lanes_open(sf_mix_source *source, const sf_split *split, uint64_t epoch)
{
    uint32_t count = source->order.lanes;
    size_t lane_bytes = sizeof(sf_lane) + sizeof(sf_lane_length) + sizeof(uint64_t);
    sf_lanes *lanes = calloc(1, sizeof *lanes + count * lane_bytes);
    if (!lanes)
        return NULL;
    *lanes = (sf_lanes){.source = source,
                        .has_rounds = sf_order_has_rounds(&source->order.settings),
                        .epoch = epoch,
                        .rounds.pass = epoch,
                        .count = count,
                        .stalled_turn = SF_NO_TURN,
                        .lane = (void *)(lanes + 1)};
    lanes->lengths = (void *)(lanes->lane + count);
    lanes->taken = (void *)(lanes->lengths + count);
    for (uint32_t turn = 0; turn < count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        lane->passive = !lanes->has_rounds && source->order.settings.epoch_size &&
                        !sf_mix_source_lane_is_used(source, split, turn);
        lane->own = sf_split_share(split, turn, count, 0) > 0;
        lane->reports_skipped =
            (uint64_t)sf_lane_reverse(turn, count) * split->world_size / count == split->rank;
        sf_lanes_place(lanes, turn, 0, 0,
                       lanes->has_rounds ? sf_lane_start_tick(&source->order, turn) : 0);
    }
    return lanes;
}

void sf_lanes_close(sf_lanes *lanes)
{
    if (!lanes)
        return;
    /* This makes is_left_for_later() answer at once. It would otherwise look at every queued pass
     * of each window, which takes quadratic time. */
    lanes->has_unfetched = false;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        while (lanes->lane[turn].first)
            sf_lanes_release_first(lanes, turn);
        if (lanes->lane[turn].shard)
            sf_shard_release(lanes->lane[turn].shard);
    }
    for (sf_round *round = lanes->rounds.first, *next; round; round = next) {
        next = round->next;
        free(round);
    }
    free(lanes);
}

static uint64_t duration_of(const sf_lanes *lanes, const sf_window *window, uint64_t sample_bytes)
{
    return lanes->has_rounds
               ? sf_window_duration(&lanes->source->order, window->piece.shard, sample_bytes)
               : 0;
}

bool sf_lanes_append(sf_lanes *lanes, uint32_t turn, sf_window *window)
{
    sf_lane *lane = &lanes->lane[turn];
    assert(lane->state == SF_LANE_READY);
    sf_window_ref *queued = malloc(sizeof *queued);
    if (!queued)
        return false;
    sf_window_shape shape = sf_mix_source_shape(lanes->source, &lane->piece, lane->offset);
    *queued = (sf_window_ref){
        .window = window,
        .nth = lane->nth,
        .offset = lane->offset,
        .frame = lane->frame,
        .key = sf_order_window_key(&lanes->source->order, &lane->piece, window->start),
        .estimate = sf_max(shape.bytes / sf_mix_source_sample_bytes(lanes->source), 1),
        .pass = lane->piece.pass,
        .lifetime = {lane->tick, duration_of(lanes, window, shape.bytes)},
    };
    sf_window_hold(window);
    sf_list_append(&window->queued, &queued->link);
    *(lane->first ? &lane->last->next : &lane->first) = queued;
    lane->last = queued;
    if (!lane->uncounted)
        lane->uncounted = queued;
    if (!lane->unspent && lanes->has_rounds)
        lane->unspent = queued;
    lane->tick += queued->lifetime.duration;
    lane->needs_scan = false;
    lane->has_had_window = true;
    lanes->has_unfetched |= sf_window_is_unfetched(window);
    lane->window_count++;
    lanes->window_count++;

    /* A window in the middle of a whole shard ends where its scan says, so the next has to wait. */
    if (shape.scan.end || window->start + shape.scan.min_bytes >= shape.scan.shard_bytes)
        set_next_window(lanes, turn, lane->nth + 1, 0);
    else
        lane->state = SF_LANE_WAITING;
    set_queued_end(lanes, turn, lane->queued_end + queued->estimate);
    return true;
}

/* The window after a counted one starts when that ends, unless it begins another pass. */
static void settle_lifetime(const sf_lanes *lanes, sf_lane *lane, sf_window_ref *queued)
{
    const sf_window *window = queued->window;
    queued->lifetime.duration = duration_of(lanes, window, window->table.sample_bytes);
    uint64_t end = queued->lifetime.start + queued->lifetime.duration;
    if (queued->next && queued->next->pass == queued->pass)
        queued->next->lifetime.start = end;
    else if (!queued->next && lane->piece.pass == queued->pass)
        lane->tick = end;
}

void sf_lanes_count_one(sf_lanes *lanes, uint32_t turn)
{
    sf_lane *lane = &lanes->lane[turn];
    sf_lane_length *length = &lanes->lengths[turn];
    for (sf_window_ref *queued;
         (queued = lane->uncounted) && sf_window_has_count(queued->window);) {
        const sf_scan_result *table = &queued->window->table;
        queued->base = length->samples;
        length->samples += table->count;
        lane->uncounted = queued->next;
        settle_lifetime(lanes, lane, queued);
        if (!queued->next && lane->state == SF_LANE_WAITING)
            move_past_window(lanes, turn, table);
        set_queued_end(lanes, turn, lane->queued_end + table->count - queued->estimate);
    }
    length->final = lane->state == SF_LANE_EXHAUSTED && !lane->uncounted;
}

void sf_lanes_count(sf_lanes *lanes)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        if (lanes->lane[turn].uncounted || !lanes->has_rounds)
            sf_lanes_count_one(lanes, turn);
    }
}

sf_window_ref *sf_lanes_find(const sf_lanes *lanes, uint32_t turn, uint64_t index)
{
    const sf_lane *lane = &lanes->lane[turn];
    for (sf_window_ref *queued = lane->first; queued != lane->uncounted; queued = queued->next) {
        if (index - queued->base < queued->window->table.count)
            return queued;
    }
    return NULL;
}

void sf_lanes_release_used(sf_lanes *lanes)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        uint64_t taken = sf_lanes_taken(lanes, turn);
        /* An empty window stays until a later sample is taken. Otherwise the cursors would depend
         * on how soon it was scanned. */
        while (lane->first != lane->uncounted &&
               lane->first->base + sf_max(lane->first->window->table.count, 1) <= taken)
            sf_lanes_release_first(lanes, turn);
    }
}

int sf_lanes_fast_forward(sf_lanes *lanes, uint32_t turn, uint64_t samples, uint32_t *allowance,
                          sf_failure *failure)
{
    sf_lane *lane = &lanes->lane[turn];
    sf_lane_length *length = &lanes->lengths[turn];
    for (; !lane->first && lane->state == SF_LANE_READY && length->samples < samples;
         --*allowance) {
        if (*allowance == 0)
            return SF_PENDING;
        sf_scan_result window;
        int rc = sf_mix_source_look_up(lanes->source, &lane->piece, lane->offset, &window, NULL,
                                       failure);
        if (rc != 0 || length->samples + window.count > samples)
            return rc == SF_NEEDS_SCAN ? 0 : rc;
        length->samples += window.count;
        set_queued_end(lanes, turn, length->samples);
        lane->moved = true;
        move_past_window(lanes, turn, &window);
        length->final = lane->state == SF_LANE_EXHAUSTED;
    }
    return 0;
}

int sf_lanes_stall(sf_lanes *lanes, uint32_t turn, uint64_t time, sf_failure *failure)
{
    lanes->needed_time = time;
    lanes->stalled_turn = turn;
    const sf_window_ref *awaited = lanes->lane[turn].uncounted;
    if (!awaited || awaited->window->table_state != SF_WINDOW_FAILED)
        return SF_PENDING;
    *failure = *awaited->window->failure;
    return failure->cause;
}

uint64_t sf_lanes_take_skipped(sf_lanes *lanes, bool at_end)
{
    uint64_t skipped = 0;
    for (uint32_t turn = 0; sf_dataset_may_skip(lanes->source->dataset) && turn < lanes->count;
         turn++) {
        sf_lane *lane = &lanes->lane[turn];
        if (!lane->reports_skipped)
            continue;
        skipped += lane->skipped;
        lane->skipped = 0;
        for (const sf_window_ref *queued = lane->first; at_end && queued != lane->uncounted;
             queued = queued->next)
            skipped += sf_scan_lost_samples(&queued->window->table);
    }
    return skipped;
}

int sf_lanes_check_for_samples(sf_lanes *lanes, sf_failure *failure)
{
    if (!sf_dataset_may_skip(lanes->source->dataset))
        return 0;
    bool any_passive = false;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        uint64_t nth = lane->uncounted ? lane->uncounted->nth : lane->nth;
        bool in_first_pass = nth * lanes->count + turn < lanes->source->order.pieces;
        if (lanes->lengths[turn].samples > 0 || (in_first_pass && !lane->passive))
            return 0;
        any_passive |= lane->passive;
    }
    for (uint32_t turn = 0; turn < lanes->count; turn++)
        lanes->lane[turn].passive = false;
    return any_passive ? 0 : sf_mix_source_fail_all_skipped(lanes->source, failure);
}
