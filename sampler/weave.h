/* The weave merges lanes by taking one sample from each in turn. Round r takes sample r of every
 * lane that has one. For lanes of 3, 1, 0 and 2 samples, the positions are:
 *
 *                turn 0   1   2   3
 *     round 0         0   1   -   2
 *     round 1         3   -   -   4
 *     round 2         5   -   -   -
 *
 * The lanes' lengths need not be known in full. If lane 1 is only known to have at least one
 * sample, the weave stalls at round 1, turn 1, and goes on once the caller knows more. It never
 * guesses, so its result does not depend on when the lengths became known. */
#ifndef SF_SAMPLER_WEAVE_H
#define SF_SAMPLER_WEAVE_H

#include <stdbool.h>
#include <stdint.h>

/** What is known of a lane's length. Arrays of these are indexed by turn. */
typedef struct {
    uint64_t samples; /* the lane has at least so many */
    bool final;       /* it has exactly so many */
} sf_lane_length;

/** A point between two samples of the weave. All zero is the start. */
typedef struct {
    uint64_t position; /* the number of samples before it */
    uint64_t round;
    uint32_t turn;
} sf_weave;

typedef enum {
    SF_WEAVE_REACHED,
    SF_WEAVE_ENDED,   /* every lane ended before the position */
    SF_WEAVE_STALLED, /* it is not known whether lane weave->turn has sample weave->round */
} sf_weave_result;

/** Move `weave` forward to `position`, or as far as `lengths` allow. The time this takes grows
 * with the number of lanes that end on the way, and not with the distance. */
sf_weave_result sf_weave_advance(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                                 uint64_t position);

/** The weave after `count` samples, if none of its lanes has ended. */
static inline sf_weave sf_even_weave(uint64_t count, uint32_t lanes)
{
    return (sf_weave){count, count / lanes, (uint32_t)(count % lanes)};
}

/** How many samples the lane at `turn` has given before `weave`, if that lane has not ended. */
static inline uint64_t sf_even_taken(sf_weave weave, uint32_t turn)
{
    return weave.round + (turn < weave.turn);
}

/** Write sf_even_taken() of every lane to `taken`. */
void sf_weave_list_taken(const sf_weave *weave, uint32_t lanes, uint64_t *taken);

/** How many samples the lane at `turn` has given before `weave`, whether it has ended or not. */
static inline uint64_t sf_weave_taken(const sf_weave *weave, const sf_lane_length *lengths,
                                      uint32_t turn)
{
    uint64_t offered = sf_even_taken(*weave, turn);
    return offered < lengths[turn].samples ? offered : lengths[turn].samples;
}

#endif
