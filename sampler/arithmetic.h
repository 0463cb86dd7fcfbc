/* Integer helpers for the sampler, which includes nothing from the rest of the project. */
#ifndef SF_SAMPLER_ARITHMETIC_H
#define SF_SAMPLER_ARITHMETIC_H

#include <stdint.h>

__extension__ typedef unsigned __int128 sf_uint128;

static inline uint64_t sf_smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t sf_larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t sf_divide_up(uint64_t a, uint64_t b)
{
    return a / b + (a % b != 0);
}

/** (a * b + c) / d, rounded down, with an exact product. The result must fit in 64 bits. */
static inline uint64_t sf_scale(uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
    sf_uint128 dividend = (sf_uint128)a * b + c;
    /* A division of 128 bits is a slow library call, and is seldom needed. */
    return dividend >> 64 ? (uint64_t)(dividend / d) : (uint64_t)dividend / d;
}

/** The index of the last of `count` rising values that is at most `value`, or 0 if none is. The
 * values lie stride_bytes apart. */
static inline uint32_t sf_last_up_to(const uint64_t *values, uint64_t stride_bytes, uint32_t count,
                                     uint64_t value)
{
    uint32_t low = 0;
    while (count - low > 1) {
        uint32_t middle = low + (count - low) / 2;
        if (*(const uint64_t *)(const void *)((const char *)values + middle * stride_bytes) <=
            value)
            low = middle;
        else
            count = middle;
    }
    return low;
}

#endif
