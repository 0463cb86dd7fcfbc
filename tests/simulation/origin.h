/* Stands in for libcurl and the hosts behind it. It makes faults, and checks that it is treated
 * politely. */
#ifndef SF_TESTS_SIMULATION_ORIGIN_H
#define SF_TESTS_SIMULATION_ORIGIN_H

#include "tests/simulation/corpus.h"

#define ORIGIN_URL "http://origin/"

typedef struct {
    const corpus *data; /* shard n is ORIGIN_URL and the digit n */
    uint32_t bound;     /* of requests in flight, for each host */
    uint64_t max_latency_ms, bytes_per_ms;
    uint64_t fault_percent;
    uint64_t capacity;     /* 429 above so many at once; 0: no limit */
    uint64_t signature_ms; /* redirect to a URL that is good for so long; 0: no redirect */
    uint64_t down_from_ms, down_until_ms;
    uint64_t stalled_request; /* counted from 1; it hangs in its body */
    bool ignores_range;
} origin_settings;

typedef struct {
    uint64_t requests, refused;
} origin_counts;

void origin_begin(const origin_settings *given);
origin_counts origin_so_far(void);
/** A new server cannot know what the old one was told. */
void origin_forget_pauses(void);

#endif
