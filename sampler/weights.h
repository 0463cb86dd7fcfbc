/* The weights of a mix, and the lanes and the seed that each of its sources gets. docs/order.md is
 * the specification. These functions are pure, and allocate nothing. */
#ifndef SF_SAMPLER_WEIGHTS_H
#define SF_SAMPLER_WEIGHTS_H

#include <stdbool.h>
#include <stdint.h>

#define SF_MAX_SOURCES 1024
#define SF_MAX_PHASES 4096
#define SF_FULL_WEIGHT (UINT64_C(1) << 32)

/** A mix's weights over time. A phase is a stretch of positions with one row of weights. The
 * arrays are borrowed. */
typedef struct {
    uint32_t sources, phases;
    const uint64_t *starts;  /* each phase's first position; they rise from 0 */
    const uint64_t *weights; /* a row for each phase, at most SF_FULL_WEIGHT and not all zero */
} sf_weights;

/** Round one phase's `given` weights to the integers in `row`. The largest becomes SF_FULL_WEIGHT,
 * and no positive weight becomes 0. They must be finite, not negative and not all zero. */
void sf_weights_round(const double *given, uint32_t sources, uint64_t *row);

/** Write each source's number of lanes to `source_lanes`, for a mix whose setting is `lanes`.
 * Lanes cost memory, so a source gets only as many as its largest share in any phase calls for,
 * rounded up to a power of two. With 256 lanes, weights of 90, 9 and 1 give 256, 32 and 4.
 * No source gets fewer than 4, except in a mix of over 64 sources that has the rounds of order 2.
 */
void sf_weights_assign_lanes(const sf_weights *weights, uint32_t lanes, bool has_rounds,
                             uint32_t *source_lanes);

/** The seed of one source's order, in a mix whose seed is `seed`. */
uint64_t sf_source_seed(uint64_t seed, uint32_t source);

#endif
