/* A place in a stream, with what is known of the lanes there. Places are plain values. */
#ifndef SF_RUNTIME_IPC_RESUME_POINT_H
#define SF_RUNTIME_IPC_RESUME_POINT_H

#include "runtime/ipc/ring.h"
#include "sampler/order.h"

/** All zero is the start of the stream. */
typedef struct {
    uint64_t epoch, position;
    /* Where lanes never end, a second set of marks is that of the start of anchor_epoch, which is
     * no later than `epoch`. Going back to the epoch's start then reads no earlier epoch. */
    uint64_t anchor_epoch;
    sf_lane_cursor cursors[]; /* by turn; one of all zeros is the lane's beginning */
} sf_resume_point;

size_t sf_resume_point_bytes(const sf_order_settings *order);

/** Check that a place lies within what the order can count. */
int sf_resume_point_check(const sf_order_settings *order, uint64_t epoch, uint64_t position,
                          sf_failure *failure);

/** Go to a checked epoch and position, keeping the marks that hold there. */
void sf_resume_point_move(sf_resume_point *place, const sf_order_settings *order, uint64_t epoch,
                          uint64_t position);

/** Go past a batch. */
void sf_resume_point_advance(sf_resume_point *place, const sf_order_settings *order,
                             const sf_slot *slot, const sf_lane_cursor *cursors);

/** Note that the marks are those of the very start of the place's epoch. */
void sf_resume_point_anchor(sf_resume_point *place, const sf_order_settings *order);

#endif
