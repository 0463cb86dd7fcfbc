/* Keeps within the number of requests that a host's RateLimit header says are left. While plenty
 * are left, they go at full speed. The last ones are spread over the time until there are more,
 * since other machines may draw on the same quota. Pure policy: time is an argument. */
#ifndef SF_IO_REQUESTS_QUOTA_H
#define SF_IO_REQUESTS_QUOTA_H

#include "io/base/base.h"

/** All zero means that the host has stated no quota. */
typedef struct {
    uint64_t left;
    uint64_t renewal_ms; /* when the quota is renewed, after which `left` no longer applies */
    uint64_t sent_ms;
} sf_quota;

/** Record that a reply allows `left` requests for the next for_ms. The host may not have counted
 * the `others` that are still in flight. */
void sf_quota_told(sf_quota *quota, uint64_t left, uint64_t for_ms, uint32_t others,
                   uint64_t now_ms);
void sf_quota_spend(sf_quota *quota, uint64_t now_ms);

/** The earliest time for the next request, where `bound` requests may be in flight. */
uint64_t sf_quota_next_ms(const sf_quota *quota, uint32_t bound);

#endif
