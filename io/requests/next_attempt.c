#include "io/requests/next_attempt.h"

#include "io/base/log.h"

#include <inttypes.h>

enum {
    MAX_REDIRECTS = 10
};

static uint64_t follow_redirect(sf_attempt *attempt)
{
    sf_url url;
    sf_shard *shard = attempt->request->shard;
    if (!attempt->transfer.redirect || !sf_url_split(attempt->transfer.redirect, &url)) {
        sf_failure_prefix(&attempt->transfer.failure,
                          "redirected, but not to an http or https URL");
        return SF_RETRY_NEVER;
    }
    sf_request *request = attempt->request;
    request->pool.redirects++;
    request->pool.hops = attempt->is_redirected ? request->pool.hops + 1 : 1;
    if (request->pool.hops > MAX_REDIRECTS) {
        sf_failure_prefix(&attempt->transfer.failure, "redirected more than %d times",
                          MAX_REDIRECTS);
        return SF_RETRY_NEVER;
    }
    free(shard->redirect.url);
    shard->redirect.url = strdup(attempt->transfer.redirect);
    shard->redirect.received_ms = sf_now_ms();
    if (attempt->resolves && shard->redirect.url && shard->tenant->targets)
        shard->tenant->targets->found(shard->tenant->targets, shard);
    return 0;
}

void sf_attempt_forget_target(const sf_attempt *attempt)
{
    sf_shard *shard = attempt->request->shard;
    if (shard->redirect.url && strcmp(shard->redirect.url, attempt->transfer.location) == 0) {
        free(shard->redirect.url);
        shard->redirect.url = NULL;
    }
}

static uint64_t count_failure(sf_attempt *attempt, unsigned *jitter_seed)
{
    const sf_host *host = attempt->request->pool.host;
    attempt->request->pool.redirects = attempt->request->pool.hops = 0;
    return sf_retry_delay_ms(attempt, host->answered, sf_now_ms(), (uint32_t)rand_r(jitter_seed));
}

/* Throttling has its own limit, so that a flood of 429s does not hide the other failures. */
static void log_retry(const sf_attempt *attempt, uint64_t delay_ms)
{
    static sf_log_limit retries;
    static sf_log_limit pauses;
    const sf_request *request = attempt->request;
    bool is_throttled = attempt->transfer.outcome == SF_OUTCOME_THROTTLED;
    if (delay_ms != SF_RETRY_NEVER && sf_log_admits(is_throttled ? &pauses : &retries, sf_now_ms()))
        sf_log("%s %" PRIu64 " ms: %s, at byte %" PRIu64 ": %s",
               is_throttled ? "throttled for" : "retry in", delay_ms,
               sf_url_redact(request->shard->location).text, request->offset,
               attempt->transfer.failure.text);
}

static uint64_t retry(sf_attempt *attempt, unsigned *jitter_seed)
{
    enum {
        FAILURES_PER_TARGET = 4
    };
    sf_request *request = attempt->request;
    uint64_t delay_ms = count_failure(attempt, jitter_seed);
    request->shard->tenant->traffic.retries += delay_ms != SF_RETRY_NEVER;
    log_retry(attempt, delay_ms);
    if (attempt->transfer.outcome != SF_OUTCOME_THROTTLED) {
        if (request->pool.failures % FAILURES_PER_TARGET == FAILURES_PER_TARGET - 1)
            sf_attempt_forget_target(attempt);
        return delay_ms;
    }
    sf_host_pause(request->pool.host, attempt, delay_ms == SF_RETRY_NEVER ? 0 : delay_ms,
                  sf_now_ms());
    /* The whole host waits, and this request keeps its place in the queue. */
    return delay_ms == SF_RETRY_NEVER ? delay_ms : 0;
}

/* A signed target may have expired, so ask the origin for another. If fresh targets keep being
 * refused, the refusal is final. But the Hub's CDN is known to refuse its own for a while, and a
 * host that has served this tenant probably will again, so their 403 is waited out. A target is not
 * fresh if the attempt first waited in a queue. */
static uint64_t resolve_again(sf_attempt *attempt, unsigned *jitter_seed)
{
    enum {
        FRESH_TARGETS = 3,
        FRESH_MS = 250,
    };
    sf_request *request = attempt->request;
    const sf_shard *shard = request->shard;
    bool is_fresh = attempt->started_ms < attempt->target_ms + FRESH_MS;
    request->pool.waits_for_target |=
        is_fresh && (shard->tenant->traffic.bytes > 0 ||
                     shard->tenant->provider->resolves(request, shard->location));
    if (attempt->transfer.reply.status == 403 && request->pool.waits_for_target)
        return retry(attempt, jitter_seed);
    if (request->pool.redirects >= FRESH_TARGETS &&
        (is_fresh || count_failure(attempt, jitter_seed) == SF_RETRY_NEVER))
        return SF_RETRY_NEVER;
    sf_attempt_forget_target(attempt);
    return 0;
}

static uint64_t after_refusal(sf_attempt *attempt, unsigned *jitter_seed)
{
    sf_request *request = attempt->request;
    int status = attempt->transfer.reply.status;
    /* Only libcurl reads the body, which has the cause. A target's 403 needs none. */
    if (attempt->transfer.is_fast && (!attempt->is_redirected || status != 403)) {
        request->pool.needs_curl = true;
        return 0;
    }
    if (request->shard->tenant->provider->learn(attempt))
        return 0;
    if (attempt->transfer.outcome == SF_OUTCOME_RETRY)
        return retry(attempt, jitter_seed);
    return attempt->is_redirected ? resolve_again(attempt, jitter_seed) : SF_RETRY_NEVER;
}

uint64_t sf_next_attempt_delay_ms(sf_attempt *attempt, unsigned *jitter_seed)
{
    const sf_provider *provider = attempt->request->shard->tenant->provider;
    switch (attempt->transfer.outcome) {
    case SF_OUTCOME_RETRY:
    case SF_OUTCOME_PAGE:
    case SF_OUTCOME_MISMATCH:
    case SF_OUTCOME_THROTTLED:
        return retry(attempt, jitter_seed);
    case SF_OUTCOME_REDIRECT:
        return provider->learn(attempt) ? 0 : follow_redirect(attempt);
    case SF_OUTCOME_REFUSED:
        return after_refusal(attempt, jitter_seed);
    case SF_OUTCOME_DISPUTED:
    case SF_OUTCOME_FATAL:
        return SF_RETRY_NEVER;
    case SF_OUTCOME_USE_CURL:
        attempt->request->pool.needs_curl = true;
        return 0;
    case SF_OUTCOME_BODY: /* a server may send less of a range than asked */
    case SF_OUTCOME_AGAIN:
        return 0;
    }
    return 0;
}
