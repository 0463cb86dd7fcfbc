#include "runtime/lanes.h"

#include <assert.h>
#include <stdlib.h>

static void aim(sf_lanes *lanes, uint32_t turn, uint64_t nth, uint64_t offset)
{
    sf_lane *lane = &lanes->lane[turn];
    bool exists = sf_order_piece(lanes->store->order, lanes->epoch, turn, nth, &lane->piece);
    lane->state = exists ? SF_LANE_READY : SF_LANE_EXHAUSTED;
    lane->nth = nth;
    lane->offset = offset;
}

static void apply_mark(sf_lanes *lanes, const sf_mark *mark)
{
    const sf_order *order = lanes->store->order;
    if (mark->turn >= lanes->count || mark->nth > UINT64_MAX / 4 / SF_MAX_LANES)
        return;
    uint32_t turn = (uint32_t)mark->turn;
    sf_piece piece;
    if (mark->offset > 0 &&
        (order->settings.mode == SF_ORDER_PIECES || mark->offset % SF_TAR_BLOCK ||
         !sf_order_piece(order, lanes->epoch, turn, mark->nth, &piece) ||
         mark->offset >= piece.end))
        return;
    aim(lanes, turn, mark->nth, mark->offset);
    lanes->lane[turn].reach = lanes->lengths[turn].samples = mark->samples;
}

sf_lanes *sf_lanes_open(sf_store *store, uint64_t epoch, const sf_mark *marks, size_t mark_count)
{
    uint32_t count = store->order->lanes;
    sf_lanes *lanes = calloc(1, sizeof *lanes + count * (sizeof(sf_lane) + sizeof(sf_lane_length)));
    if (!lanes)
        return NULL;
    *lanes =
        (sf_lanes){.store = store, .epoch = epoch, .count = count, .lane = (void *)(lanes + 1)};
    lanes->lengths = (void *)(lanes->lane + count);
    for (uint32_t turn = 0; turn < count; turn++)
        aim(lanes, turn, 0, 0);
    for (size_t i = 0; i < mark_count; i++)
        apply_mark(lanes, &marks[i]);
    return lanes;
}

static void end_first_visit(sf_lanes *lanes, sf_lane *lane)
{
    sf_visit *visit = lane->first;
    lane->first = visit->next;
    lane->visits--;
    lane->moved = true;
    lane->skipped += visit->window->table.skipped;
    lanes->visits--;
    sf_window_release(visit->window);
    free(visit);
}

void sf_lanes_close(sf_lanes *lanes)
{
    for (uint32_t turn = 0; lanes && turn < lanes->count; turn++) {
        while (lanes->lane[turn].first)
            end_first_visit(lanes, &lanes->lane[turn]);
    }
    free(lanes);
}

bool sf_lanes_append(sf_lanes *lanes, uint32_t turn, sf_window *window)
{
    sf_lane *lane = &lanes->lane[turn];
    assert(lane->state == SF_LANE_READY);
    sf_visit *visit = malloc(sizeof *visit);
    if (!visit)
        return false;
    sf_window_shape shape = sf_store_shape(lanes->store, &lane->piece, lane->offset);
    *visit = (sf_visit){
        .window = window,
        .nth = lane->nth,
        .offset = lane->offset,
        .key = sf_order_window_key(lanes->store->order, &lane->piece, window->start),
        .guess = sf_max(shape.bytes / sf_store_sample_bytes(lanes->store), 1),
    };
    sf_window_hold(window);
    *(lane->first ? &lane->last->next : &lane->first) = visit;
    lane->last = visit;
    if (!lane->uncounted)
        lane->uncounted = visit;
    lane->reach += visit->guess;
    lane->visited = true;
    lane->visits++;
    lanes->visits++;

    /* Only its scan tells where a window in the middle of a whole shard ends. */
    if (shape.scan.end || window->start + shape.scan.min_bytes >= shape.scan.shard_bytes)
        aim(lanes, turn, lane->nth + 1, 0);
    else
        lane->state = SF_LANE_WAITING;
    return true;
}

void sf_lanes_count(sf_lanes *lanes)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        sf_lane_length *length = &lanes->lengths[turn];
        for (sf_visit *visit; (visit = lane->uncounted) && visit->window->scanned;) {
            const sf_scan_result *table = &visit->window->table;
            visit->base = length->samples;
            length->samples += table->count;
            lane->reach += table->count - visit->guess;
            lane->uncounted = visit->next;
            if (!visit->next && lane->state == SF_LANE_WAITING) {
                bool more = table->next_start < lane->piece.end;
                aim(lanes, turn, lane->nth + !more, more ? table->next_start : 0);
            }
        }
        length->final = lane->state == SF_LANE_EXHAUSTED && !lane->uncounted;
    }
}

const sf_visit *sf_lanes_find(const sf_lanes *lanes, uint32_t turn, uint64_t index)
{
    const sf_lane *lane = &lanes->lane[turn];
    for (const sf_visit *visit = lane->first; visit != lane->uncounted; visit = visit->next) {
        if (index - visit->base < visit->window->table.count)
            return visit;
    }
    return NULL;
}

void sf_lanes_pass(sf_lanes *lanes, const sf_weave *weave)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        uint64_t taken = sf_weave_taken(weave, lanes->lengths, turn);
        /* An empty window stays until a later sample is taken. Otherwise marks would depend on
         * how soon it was scanned. */
        while (lane->first != lane->uncounted &&
               lane->first->base + sf_max(lane->first->window->table.count, 1) <= taken)
            end_first_visit(lanes, lane);
    }
}

uint64_t sf_lanes_take_skipped(sf_lanes *lanes, const sf_split *split, bool rest)
{
    uint64_t skipped = 0;
    for (uint32_t turn = split->rank; turn < lanes->count; turn += split->world_size) {
        sf_lane *lane = &lanes->lane[turn];
        skipped += lane->skipped;
        lane->skipped = 0;
        for (const sf_visit *visit = lane->first; rest && visit != lane->uncounted;
             visit = visit->next)
            skipped += visit->window->table.skipped;
    }
    return skipped;
}

bool sf_lanes_are_barren(const sf_lanes *lanes)
{
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        const sf_lane *lane = &lanes->lane[turn];
        uint64_t nth = lane->uncounted ? lane->uncounted->nth : lane->nth;
        if (lanes->lengths[turn].samples > 0 ||
            nth * lanes->count + turn < lanes->store->order->pieces)
            return false;
    }
    return true;
}

uint32_t sf_lanes_take_marks(sf_lanes *lanes, sf_mark *marks)
{
    uint32_t count = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        if (!lane->moved)
            continue;
        const sf_visit *first = lane->first;
        lane->moved = false;
        marks[count++] = (sf_mark){
            .turn = turn,
            .nth = first ? first->nth : lane->nth,
            .offset = first ? first->offset : lane->offset,
            .samples =
                first && first != lane->uncounted ? first->base : lanes->lengths[turn].samples,
        };
    }
    return count;
}
