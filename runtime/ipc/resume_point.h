/* A resume point is a position in a stream, together with a cursor for each lane. The position
 * alone decides what comes next. The cursors only spare a server the scan of all earlier pieces.
 *
 * A point is a plain value of sf_resume_point_bytes(), and may be copied with memcpy(). */
#ifndef SF_RUNTIME_IPC_RESUME_POINT_H
#define SF_RUNTIME_IPC_RESUME_POINT_H

#include "runtime/ipc/ring.h"
#include "sampler/order.h"

/** All zero is the start of the stream. */
typedef struct {
    uint64_t epoch, position;
    /* With an epoch_size, lanes run on from one epoch to the next. A second set of cursors then
     * follows the first, and belongs to the start of marked_epoch, which is no later than `epoch`.
     * With it, going back to the start of the epoch reads nothing of earlier epochs. */
    uint64_t marked_epoch;
    sf_lane_cursor cursors[]; /* by turn; all zeros stand for a lane's beginning */
} sf_resume_point;

size_t sf_resume_point_bytes(const sf_order_settings *order);

/** Returns SF_CAUSE_SETTING if the epoch or the position is too large for the order. */
int sf_resume_point_check(const sf_order_settings *order, uint64_t epoch, uint64_t position,
                          sf_failure *failure);

/** Move to a checked epoch and position. Cursors that are not valid there are reset. */
void sf_resume_point_move(sf_resume_point *point, const sf_order_settings *order, uint64_t epoch,
                          uint64_t position);

/** Move past the batch in `slot`, whose cursors are `cursors`. */
void sf_resume_point_advance(sf_resume_point *point, const sf_order_settings *order,
                             const sf_slot *slot, const sf_lane_cursor *cursors);

/** Record that the point's cursors are those of the start of its epoch. */
void sf_resume_point_mark_epoch_start(sf_resume_point *point, const sf_order_settings *order);

#endif
