#include "io/requests/retry.h"

#include "io/requests/throttle.h"

#include <inttypes.h>

enum {
    /* A host that never answered is more likely a typo than an outage. */
    FIRST_CONTACT_MS = 2000,
    /* Name servers that are in trouble have been seen to deny names for a few seconds. */
    UNKNOWN_NAME_MS = 10000,
    /* After so many in a row, a URL really is a web page, or the shard really has changed. */
    MAX_MISMATCHES = 8,
};

static uint64_t give_up(sf_attempt *attempt, uint64_t spent_ms, bool is_outage)
{
    sf_failure *failure = &attempt->transfer.failure;
    sf_failure_prefix(failure, "gave up after %" PRIu32 " attempts in %.1f s%s",
                      attempt->request->pool.failures, (double)spent_ms / 1000,
                      is_outage ? " (retry_timeout)" : "");
    sf_failure_advise(failure, is_outage ? "resume when the host is back, or raise retry_timeout"
                                         : "check the URL and the proxy");
    failure->error_class = is_outage ? SF_CLASS_OUTAGE : SF_CLASS_NONE;
    return SF_RETRY_NEVER;
}

void sf_retry_refuse_wait(sf_failure *failure, uint64_t wait_ms)
{
    sf_failure_prefix(failure, "told to wait %" PRIu64 " s, which is longer than retry_timeout",
                      (wait_ms + 500) / 1000);
    sf_failure_advise(failure, "resume then, or raise retry_timeout");
}

uint64_t sf_retry_delay_ms(sf_attempt *attempt, bool host_answered, uint64_t now_ms,
                           uint32_t random)
{
    sf_request *request = attempt->request;
    const sf_shard *shard = request->shard;
    bool is_mismatch = attempt->transfer.outcome == SF_OUTCOME_MISMATCH ||
                       (attempt->transfer.outcome == SF_OUTCOME_PAGE && !shard->pinned &&
                        !shard->tenant->knows_hosts);
    request->pool.mismatches = is_mismatch ? request->pool.mismatches + 1 : 0;
    if (request->kind != SF_REQUEST_QUERY &&
        attempt->transfer.stored_bytes >= (attempt->has_stalled ? SF_MIN_PROGRESS_BYTES : 1)) {
        request->pool.failures = 0;
        return 0;
    }
    if (request->pool.failures++ == 0)
        request->pool.failing_since_ms = attempt->transfer.active_ms;
    uint64_t limit_ms = shard->tenant->access->retry_timeout_ms;
    sf_name_status name = attempt->transfer.name_status;
    bool is_known =
        host_answered || shard->pinned || shard->tenant->knows_hosts || name == SF_NAME_FAILED;
    if (!is_known)
        limit_ms = sf_min(limit_ms, name == SF_NAME_UNKNOWN ? UNKNOWN_NAME_MS : FIRST_CONTACT_MS);
    uint64_t spent_ms = now_ms - request->pool.failing_since_ms;
    if ((request->pool.mismatches >= MAX_MISMATCHES && !attempt->is_undecided) ||
        (is_mismatch && spent_ms >= limit_ms))
        return SF_RETRY_NEVER;
    if (spent_ms >= limit_ms)
        return give_up(attempt, spent_ms, is_known);
    uint64_t told_ms =
        attempt->transfer.reply.status >= 400 ? attempt->transfer.reply.wait_ms : SF_UNKNOWN;
    if (told_ms != SF_UNKNOWN && told_ms > limit_ms) {
        sf_retry_refuse_wait(&attempt->transfer.failure, told_ms);
        return SF_RETRY_NEVER;
    }
    uint64_t backoff_ms =
        sf_min(sf_backoff_ms(request->pool.failures, random), limit_ms - spent_ms);
    return told_ms == SF_UNKNOWN ? backoff_ms : sf_max(told_ms, backoff_ms);
}
