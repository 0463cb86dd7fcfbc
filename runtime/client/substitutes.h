/* Fills the gaps of an unpacked batch with substitutes, which are marked as pads. */
#ifndef SF_RUNTIME_CLIENT_SUBSTITUTES_H
#define SF_RUNTIME_CLIENT_SUBSTITUTES_H

#include "runtime/client/neighbors.h"
#include "runtime/client/unpack.h"
#include "sampler/substitute.h"

/** All zero has no gaps. */
typedef struct {
    sf_substitution search;
    sf_failure first_gap; /* why that sample was dropped */
    uint32_t dropped;     /* gaps, but for those that were pads already */
} sf_gaps;

void sf_gaps_close(sf_gaps *mending);

/** Note that a row has lost its sample, for the reason in `failure`. Returns 0, or a negative cause
 * with a new failure. */
int sf_gaps_add(sf_gaps *mending, const sf_client *client, const sf_borrowed *batch, uint32_t row,
                sf_failure *failure);

/** Judges the candidate that has just been put into `row`. Returns 0 to keep it, SF_CAUSE_DATA to
 * try the next, or another negative cause. */
typedef struct sf_judge {
    int (*judge)(struct sf_judge *self, uint32_t row, sf_failure *failure);
} sf_judge;

/** Replace the gaps' rows of `unpacked`. Without a judge, any sample with valid headers is good.
 * Returns 0, SF_CLIENT_TIMEOUT (call again) or a negative cause. */
int sf_gaps_fill(sf_gaps *mending, sf_neighbors *neighbors, const sf_borrowed *batch,
                 sf_unpacked *unpacked, sf_judge *judge, uint32_t timeout_ms, sf_failure *failure);

#endif
