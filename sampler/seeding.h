/* Seeds for augmentation. docs/order.md is the specification. */
#ifndef SF_SAMPLER_SEEDING_H
#define SF_SAMPLER_SEEDING_H

#include "sampler/permutation.h"

/** The seed of one of several generators, for the sample at `position` (SF_KEY_SAMPLE), or for
 * the batch that starts with it (SF_KEY_BATCH). */
static inline uint64_t sf_augmentation_seed(sf_key_purpose purpose, uint64_t seed, uint64_t epoch,
                                            uint64_t position, uint64_t generator)
{
    uint64_t key = sf_key_fold(sf_key_fold(sf_key_fold(0, purpose), seed), epoch);
    return sf_key_fold(sf_key_fold(key, position), generator);
}

#endif
