#include "io/requests/throttle.h"

enum {
    FIRST_BACKOFF_MS = 20,
    MAX_BACKOFF_MS = 10000,
    FIRST_WARY_MS = 10000,
    MAX_WARY_MS = 300000,
    WARY_PER_PAUSE = 30, /* so that trying again costs about 3% */
};

static uint32_t current_limit(const sf_throttle *throttle, uint32_t bound)
{
    return throttle->limit && throttle->limit < bound ? throttle->limit : bound;
}

uint32_t sf_throttle_allowance(const sf_throttle *throttle, uint32_t bound, uint64_t now_ms)
{
    return now_ms < throttle->paused_until_ms ? 0 : current_limit(throttle, bound);
}

/* One refusal can cause further ones, so their count only sets the limit to restart from. */
static void count_rejection(sf_throttle *throttle)
{
    /* Where nearly all are refused, other machines or a quota are the likelier cause. */
    uint32_t fitting = throttle->previous_limit - ++throttle->rejections;
    if (fitting == 0)
        throttle->wary_until_ms = throttle->previous_limit = 0;
    else if (fitting >= throttle->previous_limit / 8)
        throttle->limit = (uint32_t)sf_min(throttle->limit, fitting);
}

void sf_throttle_refused(sf_throttle *throttle, uint32_t bound, uint32_t episode, bool too_many,
                         uint64_t pause_ms, uint64_t now_ms)
{
    throttle->paused_until_ms = sf_max(throttle->paused_until_ms, now_ms + pause_ms);
    if (episode == throttle->episode) {
        uint32_t limit = current_limit(throttle, bound);
        uint64_t again_ms = limit == throttle->refused_at ? 2 * throttle->wary_ms : 0;
        if (too_many) {
            throttle->wary_ms =
                sf_clamp(sf_max(again_ms, WARY_PER_PAUSE * pause_ms), FIRST_WARY_MS, MAX_WARY_MS);
            throttle->wary_until_ms = now_ms + throttle->wary_ms;
            throttle->refused_at = limit;
        }
        throttle->previous_limit = too_many ? limit : 0;
        throttle->rejections = throttle->successes = 0;
        throttle->limit = (uint32_t)sf_max(limit / 2, 1);
        throttle->episode++;
    }
    if (too_many && throttle->previous_limit && episode + 1 == throttle->episode)
        count_rejection(throttle);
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
    uint64_t max_ms =
        sf_min((uint64_t)FIRST_BACKOFF_MS << sf_min(failures - 1, 16), MAX_BACKOFF_MS);
    return max_ms / 2 + random % (max_ms / 2 + 1);
}
