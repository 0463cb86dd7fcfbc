/* Decides which source of a mix each position takes from. docs/order.md is the specification.
 *
 * The first n positions are dealt by halving the list of sources, and rounding each half's share
 * to the nearest. With weights 2, 1 and 1, the first 5 positions go like this:
 *
 *     A B C: 5  ->  A: 3 (5 * 2/4, rounded)
 *                   B C: 2  ->  B: 1
 *                               C: 1
 *
 * One more position raises exactly one count, and that source gives the sample. So the counts at
 * any position need no replay, and they stay within a few samples of the weights. */
#ifndef SF_SAMPLER_SCHEDULE_H
#define SF_SAMPLER_SCHEDULE_H

#include "sampler/weights.h"

#include <stdbool.h>

#define SF_NEVER UINT64_MAX

typedef struct {
    sf_weights given;
    uint64_t *sums;   /* by phase: the running sums of its weights, from 0 to their total */
    uint64_t *before; /* by phase: each source's count at its start */
} sf_schedule;

/** The arrays of `weights` must outlive the schedule. Returns false if memory is short, leaving
 * nothing to close. */
bool sf_schedule_open(sf_schedule *schedule, const sf_weights *weights);
void sf_schedule_close(sf_schedule *schedule);

/** Write to `counts` how many samples each source gives before `position`. */
void sf_schedule_counts(const sf_schedule *schedule, uint64_t position, uint64_t *counts);
/** The phase that has `position`. */
uint32_t sf_schedule_phase(const sf_schedule *schedule, uint64_t position);
/** Add to `counts` what each source gets of `positions` by a phase's weights. */
void sf_schedule_deal(const sf_schedule *schedule, uint32_t phase, uint64_t positions,
                      uint64_t *counts);
/** The source that gets the `nth` of those positions. */
uint32_t sf_schedule_dealt_to(const sf_schedule *schedule, uint32_t phase, uint64_t nth);
/** The position of a source's `nth` sample, or SF_NEVER if the source never gives so many. */
uint64_t sf_schedule_position(const sf_schedule *schedule, uint32_t source, uint64_t nth);

#endif
