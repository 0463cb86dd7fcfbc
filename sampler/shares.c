#include "sampler/shares.h"

#include "sampler/arithmetic.h"
#include "sampler/permutation.h"

void sf_shares_seal(sf_shares *shares, uint64_t key)
{
    for (size_t node = shares->leaves - 1; node > 0; node--) {
        uint64_t sum = shares->sums[node] = shares->sums[2 * node] + shares->sums[2 * node + 1];
        shares->offsets[node] = sum ? sf_key_fold(key, node) % sum : 0;
    }
}

uint64_t sf_shares_before(const sf_shares *shares, uint32_t leaf)
{
    uint64_t sum = 0;
    for (size_t node = (size_t)shares->leaves + leaf; node > 1; node /= 2)
        sum += node % 2 ? shares->sums[node - 1] : 0;
    return sum;
}

static uint64_t left_share(const sf_shares *shares, size_t node, uint64_t positions)
{
    return sf_scale(positions, shares->sums[2 * node], shares->offsets[node], shares->sums[node]);
}

static sf_leaf_share *list_below(const sf_shares *shares, size_t node, uint64_t from, uint64_t to,
                                 sf_leaf_share *out)
{
    while (from < to && node < shares->leaves) {
        uint64_t left_from = left_share(shares, node, from);
        uint64_t left_to = left_share(shares, node, to);
        if (left_from < left_to)
            out = list_below(shares, 2 * node, left_from, left_to, out);
        node = 2 * node + 1;
        from -= left_from;
        to -= left_to;
    }
    if (from < to)
        *out++ = (sf_leaf_share){(uint32_t)(node - shares->leaves), from, to - from};
    return out;
}

uint32_t sf_shares_list(const sf_shares *shares, uint64_t from, uint64_t to, sf_leaf_share *out)
{
    return (uint32_t)(list_below(shares, 1, from, to, out) - out);
}

uint64_t sf_shares_position(const sf_shares *shares, uint32_t leaf, uint64_t nth)
{
    /* Of its parent's first n positions, a node gets (n * weight + offset) / total. The right child
     * rounds by the complement of the offset. Solve for the n at which that count passes `nth`. */
    for (size_t node = (size_t)shares->leaves + leaf; node > 1; node /= 2) {
        uint64_t total = shares->sums[node / 2];
        uint64_t offset = shares->offsets[node / 2];
        nth = sf_scale(nth, total, node % 2 ? offset : total - 1 - offset, shares->sums[node]);
    }
    return nth;
}
