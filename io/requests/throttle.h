/* How many requests a host gets, and how long to wait before a retry. Pure policy: time and
 * randomness are arguments. */
#ifndef SF_IO_REQUESTS_THROTTLE_H
#define SF_IO_REQUESTS_THROTTLE_H

#include "io/base/base.h"

/** An episode is the time between two back-offs. All zero means that the host has never refused. */
typedef struct {
    uint32_t limit;          /* requests in flight; 0 if only the callers' bound applies */
    uint32_t successes;      /* since the limit last changed */
    uint32_t episode;        /* requests sent in an earlier episode do not move the limit */
    uint32_t refused_at;     /* the lowest concurrency that is known to draw a 429 */
    uint32_t previous_limit; /* the concurrency before the last back-off */
    uint32_t rejections;     /* the 429s received at previous_limit */
    uint64_t wary_ms; /* how long to stay below refused_at; doubles each time that fails again */
    uint64_t wary_until_ms;
    uint64_t paused_until_ms;
} sf_throttle;

/** How many requests may be in flight now, where callers allow `bound`. */
uint32_t sf_throttle_allowance(const sf_throttle *throttle, uint32_t bound, uint64_t now_ms);

/** A request sent in `episode` got a 429 or a 503: pause the host, and halve the limit. too_many
 * says that concurrency may be the cause. Each such refusal lowers the estimate by one. */
void sf_throttle_refused(sf_throttle *throttle, uint32_t bound, uint32_t episode, bool too_many,
                         uint64_t pause_ms, uint64_t now_ms);

/** A request sent in `episode` succeeded: the limit slowly rises again. */
void sf_throttle_succeeded(sf_throttle *throttle, uint32_t bound, uint32_t episode,
                           uint64_t now_ms);

/** The wait after `failures` > 0 attempts in a row that brought nothing. */
uint64_t sf_backoff_ms(uint32_t failures, uint32_t random);

#endif
