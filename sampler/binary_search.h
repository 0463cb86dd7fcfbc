#ifndef SF_SAMPLER_BINARY_SEARCH_H
#define SF_SAMPLER_BINARY_SEARCH_H

#include <stdint.h>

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
