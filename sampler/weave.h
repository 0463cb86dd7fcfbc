/* The weave takes one sample from each lane in turn. It works on partial knowledge of the lanes:
 * where that runs out it stops and names the lane, so knowing more never changes its result. */
#ifndef SF_SAMPLER_WEAVE_H
#define SF_SAMPLER_WEAVE_H

#include <stdbool.h>
#include <stdint.h>

/** What is known of a lane's length. Arrays of these are indexed by turn. */
typedef struct {
    uint64_t samples; /* it has at least so many */
    bool final;       /* and no more */
} sf_lane_length;

/** A place between two samples. All zero is the start. */
typedef struct {
    uint64_t position; /* samples before it */
    uint64_t round;
    uint32_t turn;
} sf_weave;

typedef enum {
    SF_WEAVE_ARRIVED,
    SF_WEAVE_ENDED,   /* every lane ended first */
    SF_WEAVE_STALLED, /* unknown whether lane weave->turn has a sample weave->round */
} sf_weave_result;

/** Move forward to `position`, as far as possible. Whole rounds are skipped arithmetically. */
sf_weave_result sf_weave_advance(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                                 uint64_t position);

/** How many samples the lane at `turn` has given before this place. */
static inline uint64_t sf_weave_taken(const sf_weave *weave, const sf_lane_length *lengths,
                                      uint32_t turn)
{
    uint64_t visits = weave->round + (turn < weave->turn);
    return visits < lengths[turn].samples ? visits : lengths[turn].samples;
}

#endif
