/* Which source of a mix each position takes from. Counts need no replay, and stay within a few
 * samples of the weights. docs/order.md is the specification. */
#ifndef SF_SAMPLER_SCHEDULE_H
#define SF_SAMPLER_SCHEDULE_H

#include "sampler/weights.h"

#include <stdbool.h>

#define SF_NEVER UINT64_MAX

typedef struct {
    sf_weights given;
    uint64_t *sums;   /* by phase: the weights before each source, and their total */
    uint64_t *before; /* by phase: each source's count at its start */
} sf_schedule;

/** The arrays of `weights` must outlive it. Returns false if memory is short. */
bool sf_schedule_open(sf_schedule *schedule, const sf_weights *weights);
void sf_schedule_close(sf_schedule *schedule);

/** How many samples each source gives before `position`. */
void sf_schedule_counts(const sf_schedule *schedule, uint64_t position, uint64_t *counts);
/** The position of a source's `nth` sample, or SF_NEVER. */
uint64_t sf_schedule_position(const sf_schedule *schedule, uint32_t source, uint64_t nth);

#endif
