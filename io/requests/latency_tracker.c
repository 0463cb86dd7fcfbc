#include "io/requests/latency_tracker.h"

enum {
    MIN_PATIENCE_MS = 2000,
    TIMES_THE_MEDIAN = 6, /* sizes of one class differ by up to 4 times */
};

static size_t class_of(const sf_latency *latency, uint64_t bytes)
{
    size_t class = 0;
    for (bytes /= 32 * SF_KIB; bytes > 0 && class + 1 < SF_COUNT(latency->median_ms); bytes /= 4)
        class++;
    return class;
}

/* The estimate moves by a fixed ratio towards each measurement. It settles at the median, and one
 * stall cannot drag it far. */
void sf_latency_note(sf_latency *latency, uint64_t bytes, uint64_t took_ms)
{
    float *median = &latency->median_ms[class_of(latency, bytes)];
    float took = (float)took_ms + 1;
    *median = *median == 0 ? took : *median * (took > *median ? 1.25F : 0.8F);
}

uint64_t sf_latency_patience_ms(const sf_latency *latency, uint64_t bytes, uint32_t hedges)
{
    float median = latency->median_ms[class_of(latency, bytes)];
    if (median == 0)
        return UINT32_MAX;
    return sf_max((uint64_t)(TIMES_THE_MEDIAN * median), MIN_PATIENCE_MS) << sf_min(hedges, 16);
}
