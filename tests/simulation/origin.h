/* Stands in for libcurl and the hosts behind it. It injects faults, and checks that the pool keeps
 * to max_requests and to the pauses that a host asks for. */
#ifndef SF_TESTS_SIMULATION_ORIGIN_H
#define SF_TESTS_SIMULATION_ORIGIN_H

#include "tests/simulation/corpus.h"

#define ORIGIN_URL "http://origin/"
#define ORIGIN_INDEX_URL ORIGIN_URL "999"

typedef struct {
    const corpus *data;       /* shard n is ORIGIN_URL and the number n */
    bool has_several_clients; /* so one cannot know of the pauses that another was asked for */
    uint32_t bound;           /* the most requests that may be in flight to one host */
    uint64_t max_latency_ms, bytes_per_ms;
    uint64_t fault_percent;
    uint64_t capacity;     /* answer 429 above so many requests at once; 0: no limit */
    uint64_t signature_ms; /* redirect to a URL that is valid for so long; 0: no redirect */
    uint64_t down_from_ms, down_until_ms;
    uint64_t stalled_request; /* the request, counted from 1, whose body hangs */
    bool ignores_range, gives_no_version;
} origin_settings;

typedef struct {
    uint64_t requests, refused, bytes;
} origin_counts;

/** The URLs of MAX_LISTED_SHARDS shards. */
const char *const *origin_locations(void);

void origin_begin(const origin_settings *given);
origin_counts origin_so_far(void);
/** Call this when the server is replaced, since the new one cannot know of earlier pauses. */
void origin_forget_pauses(void);

#endif
