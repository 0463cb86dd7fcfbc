/* Random lanes, and their weave as docs/order-1.md words it, one sample at a time. */
#ifndef SF_TESTS_LANES_H
#define SF_TESTS_LANES_H

#include "sampler/slice.h"
#include "tests/c/support.h"

enum {
    MAX_LANES = 16,
    LONGEST_LANE = 24,
    MAX_SAMPLES = MAX_LANES * LONGEST_LANE,
};

typedef struct {
    uint32_t count;
    sf_lane_length lengths[MAX_LANES];
    uint64_t samples;
    sf_pick woven[MAX_SAMPLES];
} lane_set;

static inline void lanes_make(lane_set *lanes, rng *random)
{
    *lanes = (lane_set){.count = 1U << rng_below(random, 5)};
    uint64_t longest = rng_one_in(random, 4) ? 1 : LONGEST_LANE;
    for (uint32_t turn = 0; turn < lanes->count; turn++)
        lanes->lengths[turn] = (sf_lane_length){rng_below(random, longest + 1), true};
    for (uint64_t round = 0; round < longest; round++) {
        for (uint32_t turn = 0; turn < lanes->count; turn++) {
            if (round >= lanes->lengths[turn].samples)
                continue;
            lanes->woven[lanes->samples] = (sf_pick){round, lanes->samples, turn, 0, false};
            lanes->samples++;
        }
    }
}

/** Tell `known` a little more about the lane that a weave stalled on. */
static inline void lanes_reveal(const lane_set *lanes, sf_lane_length *known,
                                const sf_weave *stalled, rng *random)
{
    sf_lane_length *lane = &known[stalled->turn];
    assert_false(lane->final);
    assert_int_equal(lane->samples, stalled->round);
    uint64_t samples = lanes->lengths[stalled->turn].samples;
    lane->final = lane->samples == samples;
    lane->samples = sf_min(lane->samples + 1 + rng_below(random, 5), samples);
}

#endif
