/* Deals positions evenly to leaves, each of which gets as many as its weight. Order 2 deals a
 * round to the lanes in this way, and a batch's slots to the sources of a mix.
 *
 * A binary tree splits the first n positions in proportion to the weights on each side. With
 * weights 3, 1, 2 and 2, the first 5 positions may go like this:
 *
 *     A B C D: 5  ->  A B: 3 (5 * 4/8 = 2.5)  ->  A: 2   B: 1
 *                     C D: 2                  ->  C: 1   D: 1
 *
 * One more position raises exactly one leaf's count. Each node rounds by an offset that is drawn
 * from a key, so every leaf gets exactly its share on average, however small that is. Any run of
 * neighbouring leaves gets its share of any stretch of positions to within a few. */
#ifndef SF_SAMPLER_SHARES_H
#define SF_SAMPLER_SHARES_H

#include <stddef.h>
#include <stdint.h>

/** Node 1 is the root, and node n has the children 2n and 2n + 1. */
typedef struct {
    uint32_t leaves;   /* a power of two */
    uint64_t *sums;    /* by node; the leaves' weights come last */
    uint64_t *offsets; /* by inner node */
} sf_shares;

/** What one leaf gets of a stretch of positions: `count` of its items, from item `first` on. */
typedef struct {
    uint32_t leaf;
    uint64_t first, count;
} sf_leaf_share;

/** How many numbers the memory of a tree has. */
static inline size_t sf_shares_words(uint32_t leaves)
{
    return 3 * (size_t)leaves;
}

/** Lay out a tree in the caller's memory. Fill in all of its weights, and then call
 * sf_shares_seal(). Both may be done again. */
static inline sf_shares sf_shares_in(uint64_t *words, uint32_t leaves)
{
    return (sf_shares){leaves, words, words + 2 * (size_t)leaves};
}

/** The weights, by leaf. */
static inline uint64_t *sf_shares_weights(const sf_shares *shares)
{
    return shares->sums + shares->leaves;
}

void sf_shares_seal(sf_shares *shares, uint64_t key);

static inline uint64_t sf_shares_total(const sf_shares *shares)
{
    return shares->sums[1];
}

/** The sum of the weights of the leaves before `leaf`. */
uint64_t sf_shares_before(const sf_shares *shares, uint32_t leaf);

/** List the leaves that get any of the positions [from, to), in their order, and return how many
 * they are. `out` needs room for all leaves. */
uint32_t sf_shares_list(const sf_shares *shares, uint64_t from, uint64_t to, sf_leaf_share *out);

/** The position that a leaf's `nth` item gets. `nth` is less than the leaf's weight. */
uint64_t sf_shares_position(const sf_shares *shares, uint32_t leaf, uint64_t nth);

#endif
