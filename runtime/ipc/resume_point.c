#include "runtime/ipc/resume_point.h"

#include <inttypes.h>
#include <string.h>

static size_t cursors_bytes(const sf_order_settings *order)
{
    return order->lanes * sizeof(sf_lane_cursor);
}

size_t sf_resume_point_bytes(const sf_order_settings *order)
{
    return sizeof(sf_resume_point) + (order->epoch_size ? 2 : 1) * cursors_bytes(order);
}

int sf_resume_point_check(const sf_order_settings *order, uint64_t epoch, uint64_t position,
                          sf_failure *failure)
{
    uint64_t size = order->epoch_size;
    if (sf_check_range("epoch", epoch, 0, SF_MAX_POSITION / sf_max(size, 1), failure) ||
        sf_check_range("position", position, 0, size ? size : SF_MAX_POSITION, failure))
        return SF_CAUSE_SETTING;
    return 0;
}

/* A cursor stays valid at any later position in the same lanes. Without an epoch_size, each epoch
 * has lanes of its own. */
void sf_resume_point_move(sf_resume_point *point, const sf_order_settings *order, uint64_t epoch,
                          uint64_t position)
{
    bool back = epoch < point->epoch || (epoch == point->epoch && position < point->position);
    bool endless = order->epoch_size != 0;
    if (endless ? epoch < point->marked_epoch : back || epoch != point->epoch)
        memset(point, 0, sf_resume_point_bytes(order));
    else if (back)
        memcpy(point->cursors, point->cursors + order->lanes, cursors_bytes(order));
    point->epoch = epoch;
    point->position = position;
}

void sf_resume_point_mark_epoch_start(sf_resume_point *point, const sf_order_settings *order)
{
    if (!order->epoch_size)
        return;
    point->marked_epoch = point->epoch;
    memcpy(point->cursors + order->lanes, point->cursors, cursors_bytes(order));
}

void sf_resume_point_advance(sf_resume_point *point, const sf_order_settings *order,
                             const sf_slot *slot, const sf_lane_cursor *cursors)
{
    for (uint32_t i = 0; i < slot->cursor_count && i < order->lanes; i++) {
        if (cursors[i].turn < order->lanes)
            point->cursors[cursors[i].turn] = cursors[i];
    }
    point->position = slot->end_position;
    if (slot->last) {
        sf_resume_point_move(point, order, point->epoch + 1, 0);
        sf_resume_point_mark_epoch_start(point, order);
    }
}
