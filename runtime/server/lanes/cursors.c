#include "runtime/server/lanes/cursors.h"

#include "runtime/server/lanes/round_queue.h"

#define MAX_NTH (UINT64_MAX / 4 / SF_MAX_LANES)
#define MAX_ROUND (UINT64_C(1) << 48)

/* Order 2 numbers a lane's pieces on through the passes, with so many numbers for each. */
static uint64_t pieces_a_lane(const sf_lanes *lanes)
{
    return sf_round_up(lanes->source->order.pieces, lanes->count) / lanes->count;
}

static bool can_start_at(const sf_lanes *lanes, uint32_t turn, uint64_t nth, uint64_t offset)
{
    const sf_order *order = &lanes->source->order;
    const sf_shard *shards = lanes->source->dataset->shard_files;
    sf_piece piece;
    return offset == 0 || (order->settings.mode != SF_ORDER_PIECES &&
                           offset % sf_shard_format(shards)->unit_bytes == 0 &&
                           sf_order_piece(order, lanes->epoch, turn, nth, &piece) &&
                           offset < sf_shard_decoded_bytes(&shards[piece.shard]));
}

static void apply_to_lane(sf_lanes *lanes, uint32_t turn, const sf_lane_cursor *cursor)
{
    uint64_t nth = cursor->nth;
    if (lanes->has_rounds) {
        /* A cursor from another pass is of no use, and one from a later round would skip samples.
         */
        nth -= lanes->epoch * pieces_a_lane(lanes);
        if (lanes->source->order.settings.mode == SF_ORDER_PIECES || nth > pieces_a_lane(lanes) ||
            (nth == 0 && cursor->offset == 0) ||
            cursor->before > lanes->rounds.number * SF_ROUND_TICKS)
            return;
    }
    if (nth > MAX_NTH || !can_start_at(lanes, turn, nth, cursor->offset))
        return;
    sf_lanes_place(lanes, turn, nth, cursor->offset, cursor->before);
    sf_lanes_set_frame(lanes, turn, cursor->frame);
}

static void apply_to_rounds(sf_lanes *lanes, const sf_lane_cursor *cursor)
{
    bool is_endless = lanes->source->order.settings.epoch_size != 0;
    if ((is_endless ? cursor->nth <= SF_MAX_POSITION : cursor->nth == lanes->epoch) &&
        cursor->offset <= MAX_ROUND && cursor->before <= SF_MAX_POSITION)
        sf_round_queue_jump(lanes, cursor->nth, cursor->offset, cursor->before,
                            is_endless ? SF_NEVER : 0);
}

void sf_lanes_apply_cursors(sf_lanes *lanes, const sf_lane_cursor *cursors, size_t count)
{
    uint64_t first = lanes->source->spec->first_cursor;
    for (size_t i = 0; lanes->has_rounds && i < count; i++) {
        if (cursors[i].turn == first)
            apply_to_rounds(lanes, &cursors[i]);
    }
    for (size_t i = 0; i < count; i++) {
        uint64_t turn = cursors[i].turn - first - lanes->has_rounds;
        if (turn < lanes->count)
            apply_to_lane(lanes, (uint32_t)turn, &cursors[i]);
    }
}

static sf_lane_cursor cursor_of(const sf_lanes *lanes, uint32_t turn)
{
    const sf_lane *lane = &lanes->lane[turn];
    const sf_window_ref *first = lane->first;
    sf_lane_cursor cursor = {
        .turn = lanes->source->spec->first_cursor + lanes->has_rounds + turn,
        .nth = first ? first->nth : lane->nth,
        .offset = first ? first->offset : lane->offset,
        .before = first && first != lane->uncounted ? first->base : lanes->lengths[turn].samples,
        .frame = first ? first->frame : lane->frame,
    };
    if (!lanes->has_rounds)
        return cursor;
    cursor.before = first ? first->lifetime.start : lane->tick;
    if ((first ? first->pass : lane->piece.pass) != lanes->epoch) {
        /* The lane has finished its pass. Any tick will do, except the 0 of a lane's beginning. */
        cursor.nth = pieces_a_lane(lanes);
        cursor.before = lane->state != SF_LANE_EXHAUSTED;
    }
    cursor.nth += lanes->epoch * pieces_a_lane(lanes);
    return cursor;
}

uint32_t sf_lanes_take_cursors(sf_lanes *lanes, sf_lane_cursor *cursors)
{
    uint32_t count = 0;
    if (lanes->has_rounds) {
        /* Lanes move only when the round does, and where pieces are cut the round tells where. */
        const sf_round *round = lanes->rounds.first;
        if (!lanes->rounds.moved || !round || round->start >= lanes->position)
            return 0;
        lanes->rounds.moved = false;
        cursors[count++] = (sf_lane_cursor){.turn = lanes->source->spec->first_cursor,
                                            .nth = round->pass,
                                            .offset = round->number,
                                            .before = round->origin};
        if (lanes->source->order.settings.mode == SF_ORDER_PIECES)
            return count;
    }
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        if (lanes->lane[turn].moved)
            cursors[count++] = cursor_of(lanes, turn);
        lanes->lane[turn].moved = false;
    }
    return count;
}
