/* Filters the rounds of a curriculum by the threshold in force. Its windows have the samples of all
 * bands, so that each is read once a pass however the threshold moves.
 *
 * A lane *offers* what its windows give in a round, and only the admitted samples are dealt. If the
 * threshold changes within a round, the round is cut there. What each lane has not passed yet is
 * then filtered and dealt again. With bands as digits, and a change from 1 to 2 after 3 samples:
 *
 *                offers           first part     second part
 *     lane 0     1 2 1 | 2 1      1 1            2 1
 *     lane 1     2 1 | 2 3 1      1              2 1
 *
 * Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_ROUND_FILTER_H
#define SF_RUNTIME_SERVER_LANES_ROUND_FILTER_H

#include "runtime/server/lanes/lanes.h"

/** Turn the sealed round `offer` into its parts that have samples, and set *parts to the first, or
 * to NULL. They are joined by `next`, and the caller frees them. This moves lanes->rounds.stage on.
 * Returns false, with no parts, if memory is short. */
bool sf_round_filter(sf_lanes *lanes, const sf_round *offer, sf_round **parts);

#endif
