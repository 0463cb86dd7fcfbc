/* How long a host's requests usually take, in order to spot one that is very slow. Pure policy. */
#ifndef SF_IO_REQUESTS_LATENCY_TRACKER_H
#define SF_IO_REQUESTS_LATENCY_TRACKER_H

#include "io/base/base.h"

/** All zero means that no request has finished yet. */
typedef struct {
    float median_ms[6]; /* by size, from under 32 KiB to 8 MiB and more; 0 while unknown */
} sf_latency;

void sf_latency_note(sf_latency *latency, uint64_t bytes, uint64_t took_ms);

/** After how long a request of this size is overdue, or UINT32_MAX if that is unknown. Each earlier
 * hedge of the request doubles the time. */
uint64_t sf_latency_patience_ms(const sf_latency *latency, uint64_t bytes, uint32_t hedges);

#endif
