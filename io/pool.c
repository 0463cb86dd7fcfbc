#include "io/pool.h"

#include "io/file.h"
#include "io/http_curl.h"
#include "io/pipe.h"
#include "io/quota.h"
#include "io/retry.h"
#include "io/service.h"
#include "io/throttle.h"
#include "io/vector.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MAX_REDIRECTS = 10,
    STALL_CHECK_MS = 100,
    ASK_AGAIN_MS =
        20, /* whether the target or the credentials that a request waits for have come */
    DISK_THREADS = 8,
};

typedef struct {
    char text[sizeof((sf_url *)0)->origin + sizeof "/api"];
} host_name;

/* An origin, the Hub's API, the local file system, or all commands. */
typedef struct sf_host {
    sf_link link;
    sf_pool *pool;
    sf_link queue; /* requests, nearest deadline first */
    uint32_t in_flight;
    bool answered;
    sf_throttle throttle;
    sf_quota quota;
    sf_direct direct;
    sf_timer dispatch_timer;
    const sf_tenant **tenants;
    size_t tenant_count, tenant_capacity;
    host_name name;
} sf_host;

struct sf_pool {
    sf_reactor *reactor;
    sf_curl curl;
    sf_crew *cpu_crew, *disk_crew;
    sf_link hosts;
    sf_link attempts;
    sf_timer stall_timer;
    unsigned jitter_seed;
};

static sf_pool *pool_of(const sf_request *request)
{
    return request->source->tenant->pool;
}

static host_name name_host(const sf_request *request, const char *location)
{
    host_name name;
    sf_url url;
    if (sf_url_split(location, &url))
        snprintf(name.text, sizeof name.text, "%s%s", url.origin,
                 sf_service_is_api(request, location) ? "/api" : "");
    else
        snprintf(name.text, sizeof name.text, "%s", sf_url_is_pipe(location) ? "pipe:" : "");
    return name;
}

static uint32_t host_bound(const sf_host *host)
{
    uint64_t bound = UINT32_MAX;
    for (size_t i = 0; i < host->tenant_count; i++)
        bound = sf_min(bound, host->tenants[i]->max_requests);
    return (uint32_t)bound;
}

static void dispatch(sf_timer *timer);

static void dispatch_soon(sf_host *host)
{
    if (!sf_list_empty(&host->queue))
        sf_timer_start(host->pool->reactor, &host->dispatch_timer, 0);
}

static sf_host *find_host(sf_pool *pool, host_name name)
{
    SF_LIST_EACH(sf_host, host, &pool->hosts) {
        if (strcmp(host->name.text, name.text) == 0)
            return host;
    }
    sf_host *host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    host->pool = pool;
    host->dispatch_timer.fire = dispatch;
    host->name = name;
    sf_list_init(&host->queue);
    sf_direct_init(&host->direct);
    sf_list_append(&pool->hosts, &host->link);
    return host;
}

static void close_host(sf_host *host)
{
    sf_link_remove(&host->link);
    sf_timer_stop(&host->dispatch_timer);
    sf_direct_clear(&host->direct);
    free(host->tenants);
    free(host);
}

static bool admit_tenant(sf_host *host, const sf_tenant *tenant)
{
    for (size_t i = 0; i < host->tenant_count; i++) {
        if (host->tenants[i] == tenant)
            return true;
    }
    if (!sf_vector_reserve(&host->tenants, &host->tenant_capacity, host->tenant_count + 1,
                           sizeof(const sf_tenant *)))
        return false;
    host->tenants[host->tenant_count++] = tenant;
    return true;
}

static void stop_resolving(const sf_request *request)
{
    if (request->source->resolver == request)
        request->source->resolver = NULL;
}

static void fail_request(sf_request *request, sf_failure *failure)
{
    sf_url_label shard = sf_url_redact(request->source->location);
    uint64_t offset = request->offset + request->received;
    if (request->kind == SF_REQUEST_RANGE || (request->kind == SF_REQUEST_ALL && offset > 0))
        sf_failure_prefix(failure, "%s, at byte %" PRIu64, shard.text, offset);
    else
        sf_failure_prefix(failure, "%s", shard.text);
    stop_resolving(request);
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
    char *location = sf_service_locate(request);
    if (!location)
        return false;
    host_name name = name_host(request, location);
    bool resolves = sf_service_resolves(request, location);
    free(location);
    stop_resolving(request);
    if (resolves && request->source->resolver) { /* one target serves all */
        wait_ms(request, ASK_AGAIN_MS);
        return true;
    }
    if (resolves)
        request->source->resolver = request;
    sf_host *host = find_host(pool_of(request), name);
    if (!host || !admit_tenant(host, request->source->tenant))
        return false;
    sf_link *place = host->queue.prev;
    while (place != &host->queue &&
           SF_CONTAINER(place, sf_request, link)->deadline_ms > request->deadline_ms)
        place = place->prev;
    sf_link_insert_after(place, &request->link);
    request->host = host;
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

static void detach(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    sf_link_remove(&attempt->link);
    request->attempt = NULL;
    request->host->in_flight--;
    dispatch_soon(request->host);
}

static void free_attempt(sf_attempt *attempt)
{
    sf_strings_free(&attempt->headers);
    free(attempt->location);
    free(attempt);
}

static uint64_t follow_redirect(sf_attempt *attempt)
{
    sf_url url;
    sf_source *source = attempt->request->source;
    if (!attempt->redirect || !sf_url_split(attempt->redirect, &url)) {
        sf_failure_prefix(&attempt->failure, "redirected, but not to an http or https URL");
        return SF_RETRY_NEVER;
    }
    if (++attempt->request->redirects > MAX_REDIRECTS) {
        sf_failure_prefix(&attempt->failure, "redirected more than %d times", MAX_REDIRECTS);
        return SF_RETRY_NEVER;
    }
    free(source->target);
    source->target = strdup(attempt->redirect);
    return 0;
}

static void forget_target(const sf_attempt *attempt)
{
    sf_source *source = attempt->request->source;
    if (source->target && strcmp(source->target, attempt->location) == 0) {
        free(source->target);
        source->target = NULL;
    }
}

/* A signed target may have expired, so ask the origin for another. If fresh ones keep being
 * refused, the refusal is meant. */
static uint64_t resolve_again(sf_attempt *attempt)
{
    enum {
        FRESH_TARGETS = 3
    };
    if (!attempt->is_redirected || attempt->request->redirects >= FRESH_TARGETS)
        return SF_RETRY_NEVER;
    forget_target(attempt);
    return 0;
}

static uint64_t retry(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    sf_host *host = request->host;
    sf_traffic *traffic = &request->source->tenant->traffic;
    uint64_t now_ms = sf_now_ms();
    uint64_t delay_ms = sf_retry_delay_ms(attempt, host->answered, now_ms,
                                          (uint32_t)rand_r(&host->pool->jitter_seed));
    if (delay_ms == SF_RETRY_NEVER)
        return delay_ms;
    traffic->retries++;
    request->redirects = 0;
    if (attempt->verdict != SF_VERDICT_THROTTLED) {
        enum {
            FAILURES_PER_TARGET = 4
        };
        if (request->failures % FAILURES_PER_TARGET == FAILURES_PER_TARGET - 1)
            forget_target(attempt);
        return delay_ms;
    }
    traffic->throttled++;
    sf_throttle_refused(&host->throttle, host_bound(host), attempt->episode,
                        attempt->reply.status == 429, delay_ms + 1, now_ms);
    return 0; /* the whole host waits, and this request keeps its place in the queue */
}

static uint64_t delay_after(sf_attempt *attempt)
{
    switch (attempt->verdict) {
    case SF_VERDICT_RETRY:
    case SF_VERDICT_PAGE:
    case SF_VERDICT_THROTTLED:
        return retry(attempt);
    case SF_VERDICT_REDIRECT:
        return sf_service_learn(attempt) ? 0 : follow_redirect(attempt);
    case SF_VERDICT_REFUSED:
        return sf_service_learn(attempt) ? 0 : resolve_again(attempt);
    case SF_VERDICT_FATAL:
        return SF_RETRY_NEVER;
    case SF_VERDICT_USE_CURL:
        attempt->request->needs_curl = true;
        return 0;
    case SF_VERDICT_BODY: /* a server may send less of a range than asked */
    case SF_VERDICT_AGAIN:
        return 0;
    }
    return 0;
}

static void on_attempt_ended(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    sf_host *host = request->host;
    host->answered |= attempt->reply.status != 0;
    bool good = attempt->verdict == SF_VERDICT_BODY;
    if (request->kind == SF_REQUEST_QUERY && request->received != request->bytes) {
        request->received = 0;
        if (good) /* a range that nobody asked for */
            sf_attempt_fail(attempt, SF_VERDICT_RETRY, "the reply ended early");
        good = false;
    }
    if (request->offset + request->received > attempt->offset) {
        request->redirects = 0;
        request->has_renewed = false;
    }
    detach(attempt);
    sf_service_explain(attempt);
    if (attempt->reply.status && attempt->reply.quota_left != SF_UNKNOWN)
        sf_quota_told(&host->quota, attempt->reply.quota_left, attempt->reply.quota_ms,
                      host->in_flight, sf_now_ms());
    if (good)
        sf_throttle_succeeded(&host->throttle, host_bound(host), attempt->episode, sf_now_ms());
    if (good && request->received == request->bytes) {
        stop_resolving(request);
        sf_request_finish(request, NULL);
    } else {
        uint64_t delay_ms = delay_after(attempt);
        if (delay_ms == SF_RETRY_NEVER)
            fail_request(request, &attempt->failure);
        else
            enqueue_after(request, delay_ms);
    }
    free_attempt(attempt);
}

static sf_attempt *find_stalled(sf_pool *pool, uint64_t now_ms)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an attempt is unlisted before it is freed */
    SF_LIST_EACH(sf_attempt, attempt, &pool->attempts) {
        if (now_ms - attempt->active_ms >=
            attempt->request->source->tenant->access->stall_timeout_ms)
            return attempt;
    }
    return NULL;
}

static void check_stalls(sf_timer *timer)
{
    sf_pool *pool = SF_CONTAINER(timer, sf_pool, stall_timer);
    uint64_t now_ms = sf_reactor_now_ms(pool->reactor);
    /* Each search starts over, since a request's owner may cancel others. */
    for (sf_attempt *attempt; (attempt = find_stalled(pool, now_ms));) {
        attempt->abort(attempt);
        sf_attempt_fail(attempt, SF_VERDICT_RETRY, "nothing arrived for %.1f s (stall_timeout)",
                        (double)(now_ms - attempt->active_ms) / 1000);
        on_attempt_ended(attempt);
    }
    if (!sf_list_empty(&pool->attempts))
        sf_timer_start(pool->reactor, timer, now_ms + STALL_CHECK_MS);
}

static bool start_transport(sf_host *host, sf_attempt *attempt)
{
    const sf_request *request = attempt->request;
    if (sf_url_is_file(attempt->location))
        return sf_file_start(attempt);
    if (sf_url_is_pipe(attempt->location))
        return sf_pipe_start(attempt);
    if (request->kind == SF_REQUEST_RANGE && !attempt->resolves && !request->needs_curl &&
        !request->source->needs_curl && host->direct.address_bytes && sf_direct_suits(attempt))
        return sf_direct_start(&host->direct, attempt);
    return sf_http_curl_start(&host->pool->curl, &host->direct, attempt);
}

static sf_attempt *new_attempt(const sf_host *host, sf_request *request)
{
    sf_attempt *attempt = calloc(1, sizeof *attempt);
    if (!attempt || !(attempt->location = sf_service_locate(request))) {
        free(attempt);
        return NULL;
    }
    if (request->sink)
        request->bytes = request->source->pinned ? request->source->bytes : SF_UNKNOWN;
    attempt->reactor = host->pool->reactor;
    attempt->request = request;
    attempt->offset = request->offset + request->received;
    attempt->bytes = request->sink ? SF_UNKNOWN : request->bytes - request->received;
    attempt->episode = host->throttle.episode;
    attempt->active_ms = sf_reactor_now_ms(attempt->reactor);
    attempt->ended = on_attempt_ended;
    return attempt;
}

static void start_attempt(sf_host *host, sf_request *request)
{
    sf_pool *pool = host->pool;
    sf_attempt *attempt = new_attempt(host, request);
    if (!attempt) {
        fail_for_memory(request);
        return;
    }
    /* The shard's target may have changed while this request waited. */
    bool has_moved = strcmp(name_host(request, attempt->location).text, host->name.text) != 0;
    int rc = !has_moved && sf_url_split(attempt->location, &attempt->url)
                 ? sf_service_prepare(attempt)
                 : 0;
    if (has_moved || rc == SF_PENDING) {
        free_attempt(attempt);
        enqueue_after(request, has_moved ? 0 : ASK_AGAIN_MS);
        return;
    }
    request->attempt = attempt;
    request->source->tenant->traffic.requests++;
    host->in_flight++;
    sf_quota_spend(&host->quota, sf_now_ms());
    sf_list_append(&pool->attempts, &attempt->link);
    if (!sf_timer_running(&pool->stall_timer))
        sf_timer_start(pool->reactor, &pool->stall_timer, attempt->active_ms + STALL_CHECK_MS);
    if (rc < 0 || !start_transport(host, attempt))
        on_attempt_ended(attempt);
}

/* Starts one request and comes back for the next, since one that ends at once runs its owner's
 * callback, after which even this host may be gone. */
static void dispatch(sf_timer *timer)
{
    sf_host *host = SF_CONTAINER(timer, sf_host, dispatch_timer);
    uint64_t now_ms = sf_now_ms();
    if (sf_list_empty(&host->queue))
        return;
    uint32_t bound = host_bound(host);
    uint64_t rationed_ms = sf_quota_next_ms(&host->quota, bound);
    if (now_ms < rationed_ms) {
        SF_CONTAINER(host->queue.next, sf_request, link)->source->tenant->saw_quota_low = true;
        sf_timer_start(host->pool->reactor, timer, rationed_ms);
    } else if (host->in_flight < sf_throttle_allowance(&host->throttle, bound, now_ms)) {
        sf_request *request = SF_CONTAINER(sf_list_pop(&host->queue), sf_request, link);
        dispatch_soon(host);
        start_attempt(host, request);
    } else if (now_ms < host->throttle.paused_until_ms) {
        sf_timer_start(host->pool->reactor, timer, host->throttle.paused_until_ms);
    }
}

static void cancel(sf_request *request)
{
    sf_attempt *attempt = request->attempt;
    sf_timer_stop(&request->retry_timer);
    sf_link_remove(&request->link);
    stop_resolving(request);
    if (attempt) {
        attempt->abort(attempt);
        detach(attempt);
        free_attempt(attempt);
    }
}

void sf_request_submit(sf_request *request)
{
    request->received = 0;
    request->failures = request->redirects = request->pages = 0;
    request->needs_curl = request->has_renewed = false;
    request->cancel = cancel;
    enqueue_after(request, 0);
}

void sf_tenant_leave(sf_tenant *tenant)
{
    sf_service_forget(tenant);
    SF_LIST_EACH(sf_host, host, &tenant->pool->hosts) {
        size_t kept = 0;
        for (size_t i = 0; i < host->tenant_count; i++) {
            if (host->tenants[i] != tenant)
                host->tenants[kept++] = host->tenants[i];
        }
        host->tenant_count = kept;
        /* A host's pause and quota are remembered, for whoever comes next. */
        if (kept == 0 &&
            sf_now_ms() >= sf_max(host->throttle.paused_until_ms, host->quota.renewal_ms))
            close_host(host);
        else
            dispatch_soon(host);
    }
}

sf_reactor *sf_pool_reactor(const sf_pool *pool)
{
    return pool->reactor;
}

sf_crew *sf_pool_cpu_crew(const sf_pool *pool)
{
    return pool->cpu_crew;
}

sf_crew *sf_pool_disk_crew(const sf_pool *pool)
{
    return pool->disk_crew;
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
    pool->stall_timer.fire = check_stalls;
    pool->jitter_seed = (unsigned)(sf_now_ms() ^ (uint64_t)getpid() << 12);
    sf_list_init(&pool->hosts);
    sf_list_init(&pool->attempts);
    pool->cpu_crew = sf_crew_open(reactor, sf_usable_cpus());
    pool->disk_crew = sf_crew_open(reactor, DISK_THREADS);
    if (!pool->cpu_crew || !pool->disk_crew) {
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
        close_host(SF_CONTAINER(link, sf_host, link));
    sf_timer_stop(&pool->stall_timer);
    sf_crew_close(pool->cpu_crew);
    sf_crew_close(pool->disk_crew);
    sf_curl_close(&pool->curl);
    free(pool);
}
