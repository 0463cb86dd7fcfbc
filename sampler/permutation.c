#include "sampler/permutation.h"

#include <assert.h>
#include <stdbool.h>

enum {
    ROUNDS = 8,
    /* A Feistel network on fewer bits leaves neighbouring elements correlated. */
    MIN_BITS = 8,
};

uint64_t sf_permute(uint64_t key, uint64_t count, uint64_t index)
{
    assert(index < count);
    if (count == 1)
        return 0;

    unsigned bits = 64 - (unsigned)__builtin_clzll(count - 1);
    if (bits < MIN_BITS)
        bits = MIN_BITS;
    unsigned low_bits = bits / 2;
    uint64_t low_mask = (UINT64_C(1) << low_bits) - 1;
    uint64_t high_mask = (UINT64_C(1) << (bits - low_bits)) - 1;

    /* The Feistel network permutes [0, 2^bits). Applying it again until the value is below `count`
     * (cycle walking) gives a permutation of [0, count). */
    do {
        uint64_t high = index >> low_bits;
        uint64_t low = index & low_mask;
        for (uint64_t round = 0; round < ROUNDS; round += 2) {
            high = (high + sf_key_fold(key, round << 32 | low)) & high_mask;
            low = (low + sf_key_fold(key, (round + 1) << 32 | high)) & low_mask;
        }
        index = high << low_bits | low;
    } while (index >= count);
    return index;
}

/* Of each pair of indexes, a coin sends one to each half, where it has the pair's number. */
static inline uint64_t side_of(uint64_t key, uint64_t count, uint64_t index)
{
    bool is_unpaired = index == count - 1 && count % 2; /* it goes to the larger half */
    return (is_unpaired ? ~key : index ^ sf_key_fold(key, 2 + index / 2)) & 1;
}

uint64_t sf_spread(uint64_t key, uint64_t count, uint64_t index)
{
    uint64_t first = 0;
    for (; count > 1; index /= 2) {
        uint64_t left = (count + (key & 1)) / 2;
        uint64_t side = side_of(key, count, index);
        first += side * left;
        count = side ? count - left : left;
        key = sf_key_fold(key, side);
    }
    return first;
}

/* How many of the first `indexes` go to one side. */
static uint64_t sent_to(uint64_t side, uint64_t key, uint64_t count, uint64_t indexes)
{
    return indexes / 2 + (indexes % 2 && side_of(key, count, indexes - 1) == side);
}

/* The values [first, first + count), of which those with indexes [low, high) are wanted. */
typedef struct {
    uint64_t key, first, count, low, high;
} stretch;

static stretch half_of(const stretch *whole, uint64_t side)
{
    uint64_t left = (whole->count + (whole->key & 1)) / 2;
    return (stretch){.key = sf_key_fold(whole->key, side),
                     .first = whole->first + side * left,
                     .count = side ? whole->count - left : left,
                     .low = sent_to(side, whole->key, whole->count, whole->low),
                     .high = sent_to(side, whole->key, whole->count, whole->high)};
}

void sf_spread_sorted(uint64_t key, uint64_t count, sf_spread_list *list)
{
    stretch stack[66] = {{key, 0, count, list->first_index, list->end_index}};
    for (unsigned depth = 1; depth > 0 && list->count < list->capacity;) {
        stretch own = stack[--depth];
        if (own.low == own.high || own.first + own.count <= list->least)
            continue;
        if (own.high - own.low < own.count) {
            stack[depth++] = half_of(&own, 1);
            stack[depth++] = half_of(&own, 0);
            continue;
        }
        for (uint64_t value = own.first > list->least ? own.first : list->least;
             value < own.first + own.count && list->count < list->capacity; value++)
            list->values[list->count++] = value;
    }
}
