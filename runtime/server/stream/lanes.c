#include "runtime/server/stream/lanes.h"

#include <assert.h>
#include <stdlib.h>

uint64_t sf_one_sample_a_round(const sf_lanes *lanes, uint32_t turn, uint64_t index)
{
    (void)lanes;
    (void)turn;
    return index;
}

static void set_queued_end(sf_lanes *lanes, uint32_t turn, uint64_t index)
{
    lanes->lane[turn].queued_end = index;
    lanes->lane[turn].run_out_time = lanes->due_time(lanes, turn, index);
}

static void set_next_window(sf_lanes *lanes, uint32_t turn, uint64_t nth, uint64_t offset)
{
    sf_lane *lane = &lanes->lane[turn];
    bool exists = sf_order_piece(&lanes->source->order, lanes->epoch, turn, nth, &lane->piece);
    sf_shard *earlier = lane->shard;
    lane->shard = exists ? &lanes->source->dataset->shard_files[lane->piece.shard] : NULL;
    if (exists)
        sf_shard_hold(lane->shard);
    if (earlier)
        sf_shard_release(earlier);
    lane->state = exists ? SF_LANE_READY : SF_LANE_EXHAUSTED;
    lane->nth = nth;
    lane->offset = offset;
}

static void move_past_window(sf_lanes *lanes, uint32_t turn, const sf_scan_result *window)
{
    const sf_lane *lane = &lanes->lane[turn];
    bool more = window->piece_goes_on;
    set_next_window(lanes, turn, lane->nth + !more, more ? window->next_start : 0);
}

static void apply_cursor(sf_lanes *lanes, const sf_lane_cursor *cursor)
{
    const sf_order *order = &lanes->source->order;
    uint64_t own_turn = cursor->turn - lanes->source->spec->first_cursor;
    if (own_turn >= lanes->count || cursor->nth > UINT64_MAX / 4 / SF_MAX_LANES)
        return;
    uint32_t turn = (uint32_t)own_turn;
    sf_piece piece;
    if (cursor->offset > 0 &&
        (order->settings.mode == SF_ORDER_PIECES ||
         cursor->offset % sf_shard_format(lanes->source->dataset->shard_files)->unit_bytes ||
         !sf_order_piece(order, lanes->epoch, turn, cursor->nth, &piece) ||
         cursor->offset >=
             sf_shard_decoded_bytes(&lanes->source->dataset->shard_files[piece.shard])))
        return;
    set_next_window(lanes, turn, cursor->nth, cursor->offset);
    lanes->lengths[turn].samples = cursor->before;
    set_queued_end(lanes, turn, cursor->before);
}

void sf_lanes_apply_cursors(sf_lanes *lanes, const sf_lane_cursor *cursors, size_t count)
{
    for (size_t i = 0; i < count; i++)
        apply_cursor(lanes, &cursors[i]);
}

sf_lanes *sf_lanes_open(sf_mix_source *source, const sf_split *split, uint64_t epoch,
                        sf_due_time_fn *due_time)
{
    uint32_t count = source->order.lanes;
    size_t lane_bytes = sizeof(sf_lane) + sizeof(sf_lane_length) + sizeof(uint64_t);
    sf_lanes *lanes = calloc(1, sizeof *lanes + count * lane_bytes);
    if (!lanes)
        return NULL;
    *lanes = (sf_lanes){.source = source,
                        .epoch = epoch,
                        .due_time = due_time,
                        .count = count,
                        .stalled_turn = SF_NO_TURN,
                        .lane = (void *)(lanes + 1)};
    lanes->lengths = (void *)(lanes->lane + count);
    lanes->taken = (void *)(lanes->lengths + count);
    for (uint32_t turn = 0; turn < count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        lane->passive =
            source->order.settings.epoch_size && !sf_mix_source_lane_is_used(source, split, turn);
        lane->own = sf_split_share(split, turn, count, 0) > 0;
        lane->reports_skipped =
            (uint64_t)sf_lane_reverse(turn, count) * split->world_size / count == split->rank;
        set_next_window(lanes, turn, 0, 0);
        set_queued_end(lanes, turn, 0);
    }
    return lanes;
}

static void release_first_window(sf_lanes *lanes, sf_lane *lane)
{
    sf_window_ref *queued = lane->first;
    lane->first = queued->next;
    lane->window_count--;
    lane->moved = true;
    lane->skipped += sf_scan_lost_samples(&queued->window->table);
    lanes->window_count--;
    sf_window_release(queued->window);
    free(queued);
}

void sf_lanes_close(sf_lanes *lanes)
{
    for (uint32_t turn = 0; lanes && turn < lanes->count; turn++) {
        while (lanes->lane[turn].first)
            release_first_window(lanes, &lanes->lane[turn]);
        if (lanes->lane[turn].shard)
            sf_shard_release(lanes->lane[turn].shard);
    }
    free(lanes);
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
        .key = sf_order_window_key(&lanes->source->order, &lane->piece, window->start),
        .estimate = sf_max(shape.bytes / sf_mix_source_sample_bytes(lanes->source), 1),
    };
    sf_window_hold(window);
    *(lane->first ? &lane->last->next : &lane->first) = queued;
    lane->last = queued;
    if (!lane->uncounted)
        lane->uncounted = queued;
    set_queued_end(lanes, turn, lane->queued_end + queued->estimate);
    lane->has_had_window = true;
    lanes->has_unfetched |= sf_window_is_unfetched(window);
    lane->window_count++;
    lanes->window_count++;

    /* A window in the middle of a whole shard ends where its scan says, so the next has to wait. */
    if (shape.scan.end || window->start + shape.scan.min_bytes >= shape.scan.shard_bytes)
        set_next_window(lanes, turn, lane->nth + 1, 0);
    else
        lane->state = SF_LANE_WAITING;
    return true;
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
        set_queued_end(lanes, turn, lane->queued_end + table->count - queued->estimate);
        lane->uncounted = queued->next;
        if (!queued->next && lane->state == SF_LANE_WAITING)
            move_past_window(lanes, turn, table);
    }
    length->final = lane->state == SF_LANE_EXHAUSTED && !lane->uncounted;
}

void sf_lanes_count(sf_lanes *lanes)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++)
        sf_lanes_count_one(lanes, turn);
}

const sf_window_ref *sf_lanes_find(const sf_lanes *lanes, uint32_t turn, uint64_t index)
{
    const sf_lane *lane = &lanes->lane[turn];
    for (const sf_window_ref *queued = lane->first; queued != lane->uncounted;
         queued = queued->next) {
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
            release_first_window(lanes, lane);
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
            return rc;
        length->samples += window.count;
        set_queued_end(lanes, turn, length->samples);
        lane->moved = true;
        move_past_window(lanes, turn, &window);
        length->final = lane->state == SF_LANE_EXHAUSTED;
    }
    return 0;
}

int sf_lanes_stall(sf_lanes *lanes, uint32_t turn, sf_failure *failure)
{
    lanes->needed_time = lanes->due_time(lanes, turn, lanes->lengths[turn].samples);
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

uint32_t sf_lanes_take_cursors(sf_lanes *lanes, sf_lane_cursor *cursors)
{
    uint32_t count = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        if (!lane->moved)
            continue;
        const sf_window_ref *first = lane->first;
        lane->moved = false;
        cursors[count++] = (sf_lane_cursor){
            .turn = lanes->source->spec->first_cursor + turn,
            .nth = first ? first->nth : lane->nth,
            .offset = first ? first->offset : lane->offset,
            .before =
                first && first != lane->uncounted ? first->base : lanes->lengths[turn].samples,
        };
    }
    return count;
}
