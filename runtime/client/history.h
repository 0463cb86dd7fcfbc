/* The resume points that a client has passed most recently. With their cursors, a search for
 * substitutes can go back a few steps without scanning the lanes again from their beginnings. */
#ifndef SF_RUNTIME_CLIENT_HISTORY_H
#define SF_RUNTIME_CLIENT_HISTORY_H

#include "runtime/ipc/resume_point.h"

/* Enough for all batches that can be borrowed at once, and as many before them. */
#define SF_HISTORY_POINTS (2 * SF_RING_MIN_SLOTS)

/** All zero is empty. */
typedef struct {
    sf_resume_point *points[SF_HISTORY_POINTS];
    size_t next;
} sf_history;

void sf_history_clear(sf_history *history);

/** Keep a copy in place of the oldest. If memory is short, going back merely costs more. */
void sf_history_add(sf_history *history, const sf_order_settings *order,
                    const sf_resume_point *point);

/** Move `point` to a checked epoch and position. It takes its cursors from the nearest earlier
 * point, which may be itself. */
void sf_history_move(const sf_history *history, const sf_order_settings *order,
                     sf_resume_point *point, uint64_t epoch, uint64_t position);

#endif
