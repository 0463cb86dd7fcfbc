/* Keeps within the number of requests that a host's RateLimit header says are left. While plenty
 * are, they go at full speed. The last ones are spread over the time until there are more, since
 * other machines may draw on the same quota. Pure policy: time is an argument. */
#ifndef SF_IO_REQUESTS_QUOTA_H
#define SF_IO_REQUESTS_QUOTA_H

#include "io/base/base.h"

/** All zero is a host that has stated none. */
typedef struct {
    uint64_t left;
    uint64_t renewal_ms; /* from then on nothing is known */
    uint64_t sent_ms;
} sf_quota;

/** A reply said so, while `others` were in flight and perhaps not counted yet. */
void sf_quota_told(sf_quota *quota, uint64_t left, uint64_t for_ms, uint32_t others,
                   uint64_t now_ms);
void sf_quota_spend(sf_quota *quota, uint64_t now_ms);

/** The earliest time for the next request, where `bound` may be in flight. */
uint64_t sf_quota_next_ms(const sf_quota *quota, uint32_t bound);

#endif
