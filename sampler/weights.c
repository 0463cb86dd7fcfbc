#include "sampler/weights.h"

#include "sampler/order.h"
#include "sampler/permutation.h"

#include <stdlib.h>

enum {
    MIN_LANES = 4,
    MAX_MINIMUM_SUM = 256, /* of all sources' minimum lanes, in order 2 */
};

void sf_weights_round(const double *given, uint32_t sources, uint64_t *row)
{
    double largest = 0;
    for (uint32_t i = 0; i < sources; i++)
        largest = given[i] > largest ? given[i] : largest;
    for (uint32_t i = 0; i < sources; i++) {
        /* The product is exact, so a fused multiply-add cannot change the result. */
        uint64_t rounded = ((uint64_t)(given[i] / largest * 0x1p33) + 1) / 2;
        row[i] = rounded ? rounded : given[i] > 0;
    }
}

void sf_weights_assign_lanes(const sf_weights *weights, uint32_t lanes, bool has_rounds,
                             uint32_t *source_lanes)
{
    lanes = lanes < SF_MAX_LANES ? lanes : SF_MAX_LANES;
    uint32_t minimum = MIN_LANES;
    while (has_rounds && minimum > 1 && minimum * weights->sources > MAX_MINIMUM_SUM)
        minimum /= 2;
    for (uint32_t i = 0; i < weights->sources; i++)
        source_lanes[i] = lanes < minimum ? lanes : minimum;
    for (uint32_t phase = 0; phase < weights->phases; phase++) {
        const uint64_t *row = weights->weights + (size_t)phase * weights->sources;
        uint64_t total = 0;
        for (uint32_t i = 0; i < weights->sources; i++)
            total += row[i];
        for (uint32_t i = 0; i < weights->sources; i++) {
            while (source_lanes[i] * total < lanes * row[i])
                source_lanes[i] *= 2;
        }
    }
}

uint64_t sf_source_seed(uint64_t seed, uint32_t source)
{
    return sf_key_fold(sf_key_fold(sf_key_fold(0, SF_KEY_SOURCE), seed), source);
}
