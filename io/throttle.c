#include "io/throttle.h"

enum {
    FIRST_BACKOFF_MS = 20,
    MAX_BACKOFF_MS = 10000,
    FIRST_WARY_MS = 10000,
    MAX_WARY_MS = 300000,
};

static uint32_t current_limit(const sf_throttle *throttle, uint32_t bound)
{
    return throttle->limit && throttle->limit < bound ? throttle->limit : bound;
}

uint32_t sf_throttle_allowance(const sf_throttle *throttle, uint32_t bound, uint64_t now_ms)
{
    return now_ms < throttle->paused_until_ms ? 0 : current_limit(throttle, bound);
}

void sf_throttle_refused(sf_throttle *throttle, uint32_t bound, uint32_t episode, bool too_many,
                         uint64_t pause_ms, uint64_t now_ms)
{
    throttle->paused_until_ms = sf_max(throttle->paused_until_ms, now_ms + pause_ms);
    if (episode != throttle->episode)
        return;
    uint32_t limit = current_limit(throttle, bound);
    if (too_many) {
        bool again = limit == throttle->refused_at;
        throttle->wary_ms = again ? sf_min(2 * throttle->wary_ms, MAX_WARY_MS) : FIRST_WARY_MS;
        throttle->wary_until_ms = now_ms + throttle->wary_ms;
        throttle->refused_at = limit;
    }
    throttle->limit = (uint32_t)sf_max(limit / 2, 1);
    throttle->successes = 0;
    throttle->episode++;
}

void sf_throttle_succeeded(sf_throttle *throttle, uint32_t bound, uint32_t episode, uint64_t now_ms)
{
    if (!throttle->limit || throttle->limit >= bound || episode != throttle->episode)
        return;
    if (throttle->limit + 1 >= throttle->refused_at && now_ms < throttle->wary_until_ms)
        return;
    if (++throttle->successes >= throttle->limit) {
        throttle->limit++;
        throttle->successes = 0;
    }
}

uint64_t sf_backoff_ms(uint32_t failures, uint32_t random)
{
    uint64_t most = sf_min((uint64_t)FIRST_BACKOFF_MS << sf_min(failures - 1, 16), MAX_BACKOFF_MS);
    return most / 2 + random % (most / 2 + 1);
}
