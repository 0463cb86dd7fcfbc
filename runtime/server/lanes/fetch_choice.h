/* Decides, in order 2, whether a window whose table is known is fetched whole or sample by sample.
 *
 * Where pieces have different numbers of samples, the cuts between the ranks move over the lanes
 * from round to round. The rounds that are built show how much of a window this machine will take.
 * The choice changes only the cost. It runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_FETCH_CHOICE_H
#define SF_RUNTIME_SERVER_LANES_FETCH_CHOICE_H

#include "runtime/server/lanes/lanes.h"
#include "runtime/server/memory/lane_ownership.h"

/** Whether a machine that takes `samples` of a window of `bytes` had better fetch it whole. */
bool sf_whole_is_cheaper(double bytes, double samples, double sample_bytes,
                         double request_cost_bytes);

/** Whether a rank may take nothing from a window that has samples. Only the rounds tell then. */
static inline bool sf_fetch_choice_needs_rounds(const sf_lanes *lanes, const sf_split *split)
{
    return split->world_size > 1 || sf_selection_has_stages(&lanes->source->selection);
}

/** Whether the rank in `split` should have a counted window of the lane at `turn` fetched whole.
 * The result is SF_FETCH_UNDECIDED only for a window that is not due yet, if too few of its rounds
 * are built. It is remembered in `queued`. */
sf_fetch_choice sf_choose_fetch(const sf_lanes *lanes, uint32_t turn, sf_window_ref *queued,
                                const sf_split *split, const sf_lane_ownership *ownership);

#endif
