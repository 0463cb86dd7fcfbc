#include "runtime/client/history.h"

#include <stdlib.h>
#include <string.h>

void sf_history_clear(sf_history *history)
{
    for (size_t i = 0; i < SF_COUNT(history->points); i++)
        free(history->points[i]);
    *history = (sf_history){0};
}

void sf_history_add(sf_history *history, const sf_order_settings *order,
                    const sf_resume_point *point)
{
    sf_resume_point **copy = &history->points[history->next++ % SF_COUNT(history->points)];
    if (*copy || (*copy = malloc(sf_resume_point_bytes(order))))
        memcpy(*copy, point, sf_resume_point_bytes(order));
}

static bool is_past(const sf_resume_point *point, uint64_t epoch, uint64_t position)
{
    return point->epoch > epoch || (point->epoch == epoch && point->position > position);
}

void sf_history_move(const sf_history *history, const sf_order_settings *order,
                     sf_resume_point *point, uint64_t epoch, uint64_t position)
{
    const sf_resume_point *best = point;
    for (size_t i = 0; i < SF_COUNT(history->points); i++) {
        const sf_resume_point *each = history->points[i];
        if (each && !is_past(each, epoch, position) &&
            (is_past(best, epoch, position) || is_past(each, best->epoch, best->position)))
            best = each;
    }
    if (best != point)
        memcpy(point, best, sf_resume_point_bytes(order));
    sf_resume_point_move(point, order, epoch, position);
}
