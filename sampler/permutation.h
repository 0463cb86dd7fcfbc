/* Keys and keyed permutations: the only randomness in the order. See docs/order.md. */
#ifndef SF_SAMPLER_PERMUTATION_H
#define SF_SAMPLER_PERMUTATION_H

#include <stdint.h>

/** The first value of each key, which keeps their uses apart. */
typedef enum {
    SF_KEY_PIECES = 1,
    SF_KEY_WINDOW,
    SF_KEY_SAMPLE,
    SF_KEY_BATCH,
    SF_KEY_SOURCE,
    SF_KEY_SPREAD,
    SF_KEY_ROUND,
    SF_KEY_SLOTS,
} sf_key_purpose;

/** Hash one more value into a key. */
static inline uint64_t sf_key_fold(uint64_t key, uint64_t value)
{
    uint64_t x = (key + 0x9e3779b97f4a7c15U) ^ value;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

static inline uint64_t sf_key_of(sf_key_purpose purpose, uint64_t seed, uint64_t value)
{
    return sf_key_fold(sf_key_fold(sf_key_fold(0, purpose), seed), value);
}

/** Element `index` of the permutation of [0, count) that `key` selects. Needs index < count. */
uint64_t sf_permute(uint64_t key, uint64_t count, uint64_t index);

/** As sf_permute(), but each aligned run of 2^j elements has one from each of 2^j equal stretches
 * of [0, count). So every stretch of a pass is spread evenly over a dataset, even a sorted one. */
uint64_t sf_spread(uint64_t key, uint64_t count, uint64_t index);

/** A part of the elements [first_index, end_index) of sf_spread(), in the order of their values. */
typedef struct {
    uint64_t first_index, end_index;
    uint64_t least; /* Smaller values are left out. */
    uint64_t *values;
    uint32_t capacity, count;
} sf_spread_list;

/** Fill an empty list with the smallest values that it has room for. This takes a few nanoseconds
 * for each, which is far less than sf_spread() does. */
void sf_spread_sorted(uint64_t key, uint64_t count, sf_spread_list *list);

#endif
