#include "io/requests/pool.h"

#include "io/requests/host.h"
#include "io/transports/file.h"
#include "io/transports/http_curl.h"
#include "io/transports/pipe.h"

#include "io/cloud/provider.h"
#include "io/requests/retry.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MAX_REDIRECTS = 10,
    WATCH_MS = 100,
    ASK_AGAIN_MS = 20, /* whether the target or credentials that a request waits for have come */
    DISK_THREADS = 8,
    CACHE_THREADS = 4,
    PLACES_PER_HEDGE = 8, /* of a host's bound */
};

struct sf_pool {
    sf_reactor *reactor;
    sf_curl curl;
    sf_thread_pool *cpu_thread_pool, *disk_thread_pool, *cache_thread_pool;
    sf_link hosts;
    sf_link requests; /* by pool_link, oldest first */
    unsigned jitter_seed;
};

static sf_pool *pool_of(const sf_request *request)
{
    return request->shard->tenant->pool;
}

static void dispatch(sf_timer *timer);
static void watch(sf_timer *timer);

static void dispatch_soon(sf_host *host)
{
    if (!sf_list_empty(&host->queue) || host->has_overdue)
        sf_timer_start(host->pool->reactor, &host->dispatch_timer, 0);
}

static void detach(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    sf_host *host = request->host;
    sf_link_remove(&attempt->link);
    host->in_flight--;
    host->hedges -= request->hedge != NULL;
    request->attempt = attempt == request->attempt ? request->hedge : request->attempt;
    request->hedge = NULL;
    dispatch_soon(host);
}

static void free_attempt(sf_attempt *attempt)
{
    sf_strings_free(&attempt->headers);
    free(attempt->location);
    free(attempt);
}

static void abandon(sf_attempt *attempt)
{
    attempt->abort(attempt);
    detach(attempt);
    free_attempt(attempt);
}

static void stop_resolving(const sf_request *request)
{
    if (request->shard->resolver == request)
        request->shard->resolver = NULL;
}

static void withdraw(sf_request *request)
{
    sf_timer_stop(&request->retry_timer);
    sf_link_remove(&request->link);
    sf_link_remove(&request->pool_link);
    stop_resolving(request);
    if (request->hedge)
        abandon(request->hedge);
    if (request->attempt)
        abandon(request->attempt);
}

static void fail_request(sf_request *request, sf_failure *failure)
{
    sf_url_label shard = sf_url_redact(request->shard->location);
    uint64_t offset = request->offset + request->received;
    if (request->kind == SF_REQUEST_RANGE || (request->kind == SF_REQUEST_ALL && offset > 0))
        sf_failure_prefix(failure, "%s, at byte %" PRIu64, shard.text, offset);
    else
        sf_failure_prefix(failure, "%s", shard.text);
    withdraw(request);
    sf_request_finish(request, failure);
}

static void fail_for_memory(sf_request *request)
{
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SYSTEM, "out of memory");
    fail_request(request, &failure);
}

static void on_retry_timer(sf_timer *timer);

static void wait_ms(sf_request *request, uint64_t delay_ms)
{
    request->retry_timer.fire = on_retry_timer;
    sf_timer_start(pool_of(request)->reactor, &request->retry_timer, sf_now_ms() + delay_ms + 1);
}

static bool enqueue(sf_request *request)
{
    char *location = sf_provider_locate(request);
    if (!location)
        return false;
    sf_host_name name = sf_host_name_of(request, location);
    bool resolves = sf_provider_resolves(request, location);
    free(location);
    stop_resolving(request);
    if (resolves && request->shard->resolver) { /* one target serves all */
        wait_ms(request, ASK_AGAIN_MS);
        return true;
    }
    if (resolves)
        request->shard->resolver = request;
    sf_host *host = sf_host_find(&pool_of(request)->hosts, name);
    if (!host)
        return false;
    host->pool = pool_of(request);
    host->dispatch_timer.fire = dispatch;
    host->watch_timer.fire = watch;
    if (!sf_host_admit(host, request->shard->tenant))
        return false;
    sf_host_enqueue(host, request);
    dispatch_soon(host);
    return true;
}

static void on_retry_timer(sf_timer *timer)
{
    sf_request *request = SF_CONTAINER(timer, sf_request, retry_timer);
    if (!enqueue(request))
        fail_for_memory(request);
}

static void enqueue_after(sf_request *request, uint64_t delay_ms)
{
    if (delay_ms > 0 || !enqueue(request))
        wait_ms(request, delay_ms);
}

static uint64_t follow_redirect(sf_attempt *attempt)
{
    sf_url url;
    sf_shard *shard = attempt->request->shard;
    if (!attempt->redirect || !sf_url_split(attempt->redirect, &url)) {
        sf_failure_prefix(&attempt->failure, "redirected, but not to an http or https URL");
        return SF_RETRY_NEVER;
    }
    sf_request *request = attempt->request;
    request->redirects++;
    request->hops = attempt->is_redirected ? request->hops + 1 : 1;
    if (request->hops > MAX_REDIRECTS) {
        sf_failure_prefix(&attempt->failure, "redirected more than %d times", MAX_REDIRECTS);
        return SF_RETRY_NEVER;
    }
    free(shard->target);
    shard->target = strdup(attempt->redirect);
    shard->target_ms = sf_now_ms();
    return 0;
}

static void forget_target(const sf_attempt *attempt)
{
    sf_shard *shard = attempt->request->shard;
    if (shard->target && strcmp(shard->target, attempt->location) == 0) {
        free(shard->target);
        shard->target = NULL;
    }
}

static uint64_t count_failure(sf_attempt *attempt)
{
    const sf_host *host = attempt->request->host;
    attempt->request->redirects = attempt->request->hops = 0;
    return sf_retry_delay_ms(attempt, host->answered, sf_now_ms(),
                             (uint32_t)rand_r(&host->pool->jitter_seed));
}

/* A signed target may have expired, so ask the origin for another. If fresh ones keep being
 * refused, the refusal is meant. One that was held up in a queue is not fresh. */
static uint64_t resolve_again(sf_attempt *attempt)
{
    enum {
        FRESH_TARGETS = 3,
        FRESH_MS = 250,
    };
    if (!attempt->is_redirected)
        return SF_RETRY_NEVER;
    if (attempt->request->redirects >= FRESH_TARGETS &&
        (attempt->started_ms < attempt->target_ms + FRESH_MS ||
         count_failure(attempt) == SF_RETRY_NEVER))
        return SF_RETRY_NEVER;
    forget_target(attempt);
    return 0;
}

static uint64_t retry(sf_attempt *attempt)
{
    enum {
        FAILURES_PER_TARGET = 4
    };
    sf_request *request = attempt->request;
    uint64_t delay_ms = count_failure(attempt);
    request->shard->tenant->traffic.retries += delay_ms != SF_RETRY_NEVER;
    if (attempt->verdict != SF_OUTCOME_THROTTLED) {
        if (request->failures % FAILURES_PER_TARGET == FAILURES_PER_TARGET - 1)
            forget_target(attempt);
        return delay_ms;
    }
    sf_host_pause(request->host, attempt, delay_ms == SF_RETRY_NEVER ? 0 : delay_ms, sf_now_ms());
    /* The whole host waits, and this request keeps its place in the queue. */
    return delay_ms == SF_RETRY_NEVER ? delay_ms : 0;
}

static uint64_t delay_after(sf_attempt *attempt)
{
    switch (attempt->verdict) {
    case SF_OUTCOME_RETRY:
    case SF_OUTCOME_PAGE:
    case SF_OUTCOME_ODD:
    case SF_OUTCOME_THROTTLED:
        return retry(attempt);
    case SF_OUTCOME_REDIRECT:
        return sf_provider_learn(attempt) ? 0 : follow_redirect(attempt);
    case SF_OUTCOME_REFUSED:
        return sf_provider_learn(attempt) ? 0 : resolve_again(attempt);
    case SF_OUTCOME_FATAL:
        return SF_RETRY_NEVER;
    case SF_OUTCOME_USE_CURL:
        attempt->request->needs_curl = true;
        return 0;
    case SF_OUTCOME_BODY: /* a server may send less of a range than asked */
    case SF_OUTCOME_AGAIN:
        return 0;
    }
    return 0;
}

static void on_attempt_ended(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    if (request->kind == SF_REQUEST_QUERY && request->received != request->bytes) {
        request->received = 0;
        if (attempt->verdict == SF_OUTCOME_BODY) /* a range that nobody asked for */
            sf_attempt_fail(attempt, SF_OUTCOME_RETRY, "the reply ended early");
    }
    if (request->offset + request->received > attempt->offset) {
        request->redirects = request->hops = 0;
        request->has_renewed = false;
    }
    detach(attempt);
    sf_provider_explain(attempt);
    sf_host_learn(request->host, attempt, sf_now_ms());
    if (attempt->verdict == SF_OUTCOME_BODY && request->received == request->bytes) {
        withdraw(request);
        sf_request_finish(request, NULL);
    } else if (request->attempt && attempt->verdict != SF_OUTCOME_FATAL) { /* the other goes on */
        if (attempt->verdict == SF_OUTCOME_THROTTLED)
            sf_host_pause(request->host, attempt, 0, sf_now_ms());
        else if (attempt->verdict == SF_OUTCOME_REFUSED)
            forget_target(attempt);
    } else {
        uint64_t delay_ms = delay_after(attempt);
        if (delay_ms == SF_RETRY_NEVER)
            fail_request(request, &attempt->failure);
        else
            enqueue_after(request, delay_ms);
    }
    free_attempt(attempt);
}

/* Ends at most one attempt and comes back, since its request's owner may close even this host. */
static void watch(sf_timer *timer)
{
    sf_host *host = SF_CONTAINER(timer, sf_host, watch_timer);
    uint64_t now_ms = sf_reactor_now_ms(host->pool->reactor);
    sf_attempt *attempt = sf_host_find_stalled(host, now_ms);
    sf_request *unraced = attempt ? NULL : sf_host_find_overdue(host, 2, now_ms);
    /* With no place for a rival, a body that crawls makes way. It is continued, so little is lost.
     */
    if (unraced && !unraced->hedge && unraced->attempt->reply.status == 206)
        attempt = unraced->attempt;
    if (host->in_flight > 0)
        sf_timer_start(host->pool->reactor, timer, attempt ? 0 : now_ms + WATCH_MS);
    if (!attempt) {
        host->has_overdue = sf_host_find_overdue(host, 1, now_ms) != NULL;
        dispatch_soon(host);
        return;
    }
    attempt->abort(attempt);
    if (unraced) {
        unraced->races++;
        attempt->verdict = SF_OUTCOME_AGAIN;
    } else if (attempt->verdict == SF_OUTCOME_BODY) { /* otherwise it was an error's body */
        attempt->has_stalled = true;
        sf_attempt_fail(attempt, SF_OUTCOME_RETRY, "%s arrived for %.1f s (stall_timeout)",
                        attempt->quiet_bytes ? "next to nothing" : "nothing",
                        (double)(now_ms - attempt->active_ms) / 1000);
    }
    on_attempt_ended(attempt);
}

static bool start_transport(sf_host *host, sf_attempt *attempt)
{
    const sf_request *request = attempt->request;
    if (sf_url_is_file(attempt->location))
        return sf_file_start(attempt);
    if (sf_url_is_pipe(attempt->location))
        return sf_pipe_start(attempt);
    if (request->kind == SF_REQUEST_RANGE && !attempt->resolves && !request->needs_curl &&
        !request->shard->needs_curl && host->direct.address_bytes && sf_http_fast_suits(attempt))
        return sf_http_fast_start(&host->direct, attempt);
    return sf_http_curl_start(&host->pool->curl, &host->direct, attempt);
}

static sf_attempt *new_attempt(const sf_host *host, sf_request *request)
{
    sf_attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt || !(attempt->location = sf_provider_locate(request))) {
        free(attempt);
        return NULL;
    }
    if (request->sink)
        request->bytes = request->shard->pinned ? request->shard->bytes : SF_UNKNOWN;
    attempt->reactor = host->pool->reactor;
    attempt->request = request;
    attempt->offset = request->offset + request->received;
    attempt->bytes = request->sink ? SF_UNKNOWN : request->bytes - request->received;
    attempt->position = request->received;
    attempt->target_ms = request->shard->target_ms;
    attempt->episode = host->throttle.episode;
    attempt->started_ms = attempt->active_ms = sf_reactor_now_ms(attempt->reactor);
    attempt->ended = on_attempt_ended;
    return attempt;
}

/* A request that has an attempt gets a rival, or else stays as it is. */
static void start_attempt(sf_host *host, sf_request *request)
{
    sf_attempt *attempt = new_attempt(host, request);
    if (!attempt) {
        if (!request->attempt)
            fail_for_memory(request);
        return;
    }
    /* The shard's target may have changed while this request waited. */
    bool has_moved = strcmp(sf_host_name_of(request, attempt->location).text, host->name.text) != 0;
    int rc = !has_moved && sf_url_split(attempt->location, &attempt->url)
                 ? sf_provider_prepare(attempt)
                 : 0;
    if (has_moved || rc == SF_PENDING || (request->attempt && attempt->resolves)) {
        free_attempt(attempt);
        if (!request->attempt)
            enqueue_after(request, has_moved ? 0 : ASK_AGAIN_MS);
        return;
    }
    host->hedges += request->attempt != NULL;
    *(request->attempt ? &request->hedge : &request->attempt) = attempt;
    request->shard->tenant->traffic.requests++;
    host->in_flight++;
    sf_quota_spend(&host->quota, sf_now_ms());
    sf_list_append(&host->attempts, &attempt->link);
    if (!sf_timer_running(&host->watch_timer))
        sf_timer_start(host->pool->reactor, &host->watch_timer, attempt->active_ms + WATCH_MS);
    if (rc < 0 || !start_transport(host, attempt))
        on_attempt_ended(attempt);
}

/* The first attempt stays, since the host may need its time. A rival that is slow too is replaced.
 */
static sf_request *choose_for_race(sf_host *host, uint64_t now_ms)
{
    sf_request *request = host->has_overdue ? sf_host_find_overdue(host, 1, now_ms) : NULL;
    if (request && request->hedge)
        abandon(request->hedge);
    host->has_overdue = request && host->hedges * PLACES_PER_HEDGE < sf_host_bound(host);
    if (!host->has_overdue)
        return NULL;
    request->races++;
    return request;
}

/* Starts one request and comes back for the next, since one that ends at once runs its owner's
 * callback, after which even this host may be gone. */
static void dispatch(sf_timer *timer)
{
    sf_host *host = SF_CONTAINER(timer, sf_host, dispatch_timer);
    uint64_t now_ms = sf_now_ms();
    uint32_t bound = sf_host_bound(host);
    uint64_t rationed_ms = sf_quota_next_ms(&host->quota, bound);
    bool is_paused = now_ms < host->throttle.paused_until_ms;
    sf_request *request = is_paused ? sf_host_find_impatient(host, now_ms) : NULL;
    if (request) {
        sf_failure failure = host->fault;
        sf_retry_refuse_wait(&failure, host->throttle.paused_until_ms - now_ms);
        dispatch_soon(host);
        fail_request(request, &failure);
    } else if (is_paused) {
        sf_timer_start(host->pool->reactor, timer, host->throttle.paused_until_ms);
    } else if (now_ms < rationed_ms) {
        if (!sf_list_empty(&host->queue))
            SF_CONTAINER(host->queue.next, sf_request, link)->shard->tenant->saw_quota_low = true;
        sf_timer_start(host->pool->reactor, timer, rationed_ms);
    } else if (host->in_flight < sf_throttle_allowance(&host->throttle, bound, now_ms)) {
        request = choose_for_race(host, now_ms);
        if (!request && !sf_list_empty(&host->queue))
            request = SF_CONTAINER(sf_list_pop(&host->queue), sf_request, link);
        dispatch_soon(host);
        if (request)
            start_attempt(host, request);
    }
}

void sf_request_submit(sf_request *request)
{
    request->received = 0;
    request->failures = request->redirects = request->hops = 0;
    request->races = request->mismatches = 0;
    request->needs_curl = request->has_renewed = false;
    request->host = NULL;
    request->submitted_ms = sf_now_ms();
    request->cancel = withdraw;
    sf_list_append(&pool_of(request)->requests, &request->pool_link);
    enqueue_after(request, 0);
}

bool sf_tenant_describe_wait(const sf_tenant *tenant, sf_failure *words)
{
    const sf_link *requests = &tenant->pool->requests;
    const sf_request *first = NULL;
    for (sf_link *link = requests->next; link != requests; link = link->next) {
        const sf_request *request = SF_CONTAINER(link, sf_request, pool_link);
        if (request->shard->tenant == tenant && request->host &&
            (!first || request->deadline_ms < first->deadline_ms))
            first = request;
    }
    if (first)
        sf_host_describe_wait(first->host, first, sf_now_ms(), words);
    return first != NULL;
}

bool sf_pool_load(const sf_pool *pool, const sf_tenant *tenant, size_t nth, sf_host_load *load)
{
    for (const sf_link *link = pool->hosts.next; link != &pool->hosts; link = link->next) {
        const sf_host *host = SF_CONTAINER(link, sf_host, link);
        if ((tenant ? sf_host_has_tenant(host, tenant) : host->tenant_count > 0) && nth-- == 0) {
            uint64_t now_ms = sf_now_ms();
            *load =
                (sf_host_load){host->name.text, host->in_flight,
                               sf_throttle_allowance(&host->throttle, sf_host_bound(host), now_ms),
                               sf_max(host->throttle.paused_until_ms, now_ms) - now_ms};
            return true;
        }
    }
    return false;
}

void sf_tenant_leave(sf_tenant *tenant)
{
    sf_provider_forget(tenant);
    SF_LIST_EACH(sf_host, host, &tenant->pool->hosts) {
        sf_host_dismiss(host, tenant);
        /* A host's pause and quota are remembered, for whoever comes next. */
        if (host->tenant_count == 0 &&
            sf_now_ms() >= sf_max(host->throttle.paused_until_ms, host->quota.renewal_ms))
            sf_host_close(host);
        else
            dispatch_soon(host);
    }
}

sf_reactor *sf_pool_reactor(const sf_pool *pool)
{
    return pool->reactor;
}

sf_thread_pool *sf_pool_cpu_thread_pool(const sf_pool *pool)
{
    return pool->cpu_thread_pool;
}

sf_thread_pool *sf_pool_disk_thread_pool(const sf_pool *pool)
{
    return pool->disk_thread_pool;
}

sf_thread_pool *sf_pool_cache_thread_pool(const sf_pool *pool)
{
    return pool->cache_thread_pool;
}

int sf_pool_open(sf_reactor *reactor, sf_pool **out, sf_failure *failure)
{
    sf_pool *pool = calloc(1, sizeof *pool);
    if (!pool)
        return sf_fail_memory(failure);
    int rc = sf_curl_open(&pool->curl, reactor, sf_http_curl_finished, failure);
    if (rc < 0) {
        free(pool);
        return rc;
    }
    pool->reactor = reactor;

    pool->jitter_seed = (unsigned)(sf_now_ms() ^ (uint64_t)getpid() << 12);
    sf_list_init(&pool->hosts);
    sf_list_init(&pool->requests);
    pool->cpu_thread_pool = sf_thread_pool_open(reactor, sf_usable_cpus());
    pool->disk_thread_pool = sf_thread_pool_open(reactor, DISK_THREADS);
    pool->cache_thread_pool = sf_thread_pool_open(reactor, CACHE_THREADS);
    if (!pool->cpu_thread_pool || !pool->disk_thread_pool || !pool->cache_thread_pool) {
        rc = sf_fail_errno(failure, errno, "prepare threads");
        sf_pool_close(pool);
        return rc;
    }
    *out = pool;
    return 0;
}

void sf_pool_close(sf_pool *pool)
{
    if (!pool)
        return;
    for (sf_link *link; (link = sf_list_pop(&pool->hosts));)
        sf_host_close(SF_CONTAINER(link, sf_host, link));
    sf_thread_pool_close(pool->cpu_thread_pool);
    sf_thread_pool_close(pool->disk_thread_pool);
    sf_thread_pool_close(pool->cache_thread_pool);
    sf_curl_close(&pool->curl);
    free(pool);
}
