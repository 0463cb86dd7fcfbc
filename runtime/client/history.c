#include "runtime/client/history.h"

#include <stdlib.h>
#include <string.h>

void sf_history_clear(sf_history *history)
{
    for (size_t i = 0; i < SF_COUNT(history->places); i++)
        free(history->places[i]);
    *history = (sf_history){0};
}

void sf_history_add(sf_history *history, const sf_order_settings *order,
                    const sf_resume_point *place)
{
    sf_resume_point **copy = &history->places[history->next++ % SF_COUNT(history->places)];
    if (*copy || (*copy = malloc(sf_resume_point_bytes(order))))
        memcpy(*copy, place, sf_resume_point_bytes(order));
}

static bool is_past(const sf_resume_point *place, uint64_t epoch, uint64_t position)
{
    return place->epoch > epoch || (place->epoch == epoch && place->position > position);
}

void sf_history_move(const sf_history *history, const sf_order_settings *order,
                     sf_resume_point *place, uint64_t epoch, uint64_t position)
{
    const sf_resume_point *best = place;
    for (size_t i = 0; i < SF_COUNT(history->places); i++) {
        const sf_resume_point *each = history->places[i];
        if (each && !is_past(each, epoch, position) &&
            (is_past(best, epoch, position) || is_past(each, best->epoch, best->position)))
            best = each;
    }
    if (best != place)
        memcpy(place, best, sf_resume_point_bytes(order));
    sf_resume_point_move(place, order, epoch, position);
}
