#include "io/requests/quota.h"

enum {
    ROUNDING_MS = 1000,
    /* After this long a request is sent anyway, and a refusal then counts against retry_timeout. */
    MAX_WAIT_MS = 310000,
};

void sf_quota_told(sf_quota *quota, uint64_t left, uint64_t for_ms, uint32_t others,
                   uint64_t now_ms)
{
    left -= sf_min(left, others);
    if (now_ms < quota->renewal_ms) { /* replies overtake each other, so the lowest is the latest */
        quota->left = sf_min(quota->left, left);
        return;
    }
    quota->left = left;
    quota->renewal_ms = now_ms + sf_min(for_ms + ROUNDING_MS, MAX_WAIT_MS);
}

void sf_quota_spend(sf_quota *quota, uint64_t now_ms)
{
    quota->left -= quota->left > 0;
    quota->sent_ms = now_ms;
}

uint64_t sf_quota_next_ms(const sf_quota *quota, uint32_t bound)
{
    if (quota->left > 2 * (uint64_t)bound || quota->sent_ms >= quota->renewal_ms)
        return 0;
    return quota->sent_ms + (quota->renewal_ms - quota->sent_ms) / (quota->left + 1);
}
