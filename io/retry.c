#include "io/retry.h"

#include "io/throttle.h"

#include <inttypes.h>

enum {
    /* A host that never answered is more likely a typo than an outage. */
    FIRST_CONTACT_MS = 2000,
    /* Likewise a URL that has only ever given a web page. */
    FIRST_CONTACT_PAGES = 8,
};

uint64_t sf_retry_delay_ms(sf_attempt *attempt, bool host_answered, uint64_t now_ms,
                           uint32_t random)
{
    sf_request *request = attempt->request;
    if (request->offset + request->received > attempt->offset) {
        request->failures = 0;
        return 0;
    }
    if (request->failures++ == 0)
        request->failing_since_ms = attempt->active_ms;
    if (attempt->verdict == SF_VERDICT_PAGE && !request->source->pinned &&
        ++request->pages == FIRST_CONTACT_PAGES)
        return SF_RETRY_NEVER;

    uint64_t limit_ms = request->source->tenant->access->retry_timeout_ms;
    if (!host_answered && !request->source->pinned)
        limit_ms = sf_min(limit_ms, FIRST_CONTACT_MS);
    uint64_t spent_ms = now_ms - request->failing_since_ms;
    if (spent_ms >= limit_ms) {
        sf_failure_prefix(&attempt->failure, "gave up after %" PRIu32 " attempts in %.1f s%s",
                          request->failures, (double)spent_ms / 1000,
                          host_answered ? " (retry_timeout)" : "");
        return SF_RETRY_NEVER;
    }
    uint64_t told_ms = attempt->reply.status >= 400 ? attempt->reply.wait_ms : SF_UNKNOWN;
    if (told_ms != SF_UNKNOWN && told_ms > limit_ms) {
        sf_failure_prefix(&attempt->failure,
                          "told to wait %" PRIu64 " s, which is longer than retry_timeout",
                          told_ms / 1000);
        return SF_RETRY_NEVER;
    }
    uint64_t backoff_ms = sf_min(sf_backoff_ms(request->failures, random), limit_ms - spent_ms);
    return told_ms == SF_UNKNOWN ? backoff_ms : sf_max(told_ms, backoff_ms);
}
