/* Builds the rounds of order 2 from one consumer's lanes, as their windows are counted, and
 * releases the windows that the rounds have used up. sampler/rounds.h has the arithmetic.
 *
 *       first                      last
 *         v                          v
 *     [ round ] [ round ] ... [    round    ]   the next round, which waits for a count
 *           ^                               ^
 *        position                          end
 *
 * Numbers of samples are those of the lanes' source. They count from the start of pass 0 if there
 * is an epoch_size, and otherwise from the start of the epoch. The first round is the one with the
 * latest sample that was delivered, so the cursors do not depend on how far the rounds are built.
 *
 * Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_ROUND_QUEUE_H
#define SF_RUNTIME_SERVER_LANES_ROUND_QUEUE_H

#include "runtime/server/lanes/lanes.h"

/** Drop all rounds and windows, and go on with round `number` of `pass`, before which the source
 * has given `start` samples. Lanes of whole shards begin that pass anew. `pass_start` is as in
 * sf_round_queue. */
void sf_round_queue_jump(sf_lanes *lanes, uint64_t pass, uint64_t number, uint64_t start,
                         uint64_t pass_start);

/** Move on to where the source has given `from` samples, and build the rounds up to its sample
 * `to`. Without an epoch_size, both stop at the end of the epoch. Sets the lanes' needed_time.
 * Returns 0, SF_PENDING if a lane has to be counted further, or a negative cause. */
int sf_round_queue_cover(sf_lanes *lanes, uint64_t from, uint64_t to, sf_failure *failure);
/** Move on to `position`, which the rounds cover, and release the windows that are used up. */
void sf_round_queue_advance(sf_lanes *lanes, uint64_t position);
/** Build further rounds, as far as the lanes are counted. */
void sf_round_queue_build_ahead(sf_lanes *lanes);

/** Without an epoch_size: the samples of the epoch, or SF_NEVER if its last round is not built. */
uint64_t sf_round_queue_epoch_end(const sf_lanes *lanes);
/** Without an epoch_size: leave an epoch whose end is known, and count from the start of the next.
 */
void sf_round_queue_next_epoch(sf_lanes *lanes);

/** About how many samples the source gives before `time`. */
uint64_t sf_round_queue_estimate(const sf_lanes *lanes, uint64_t time);

#endif
