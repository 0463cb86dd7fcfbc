#include "io/requests/pool.h"

#include "io/requests/next_attempt.h"
#include "io/requests/replicas.h"

#include <errno.h>
#include <inttypes.h>

enum {
    MAX_DISPUTES = 4 * SF_MAX_REPLICA_TAGS,
    MIN_SILENCE_MS =
        1000, /* after which an attempt that is no longer needed tells against its address */
    WATCH_MS = 100,
    MAX_ASK_AGAIN_MS = 20,
    DISK_THREADS = 8,
    CACHE_THREADS = 4,
    SLOTS_PER_HEDGE = 8, /* one in so many of a host's requests may be a hedge */
};

struct sf_pool {
    sf_reactor *reactor;
    sf_curl curl;
    sf_http_fast fast;
    sf_io_threads *io_threads;
    sf_thread_pool *cpu_thread_pool, *disk_thread_pool, *cache_thread_pool;
    sf_link hosts, residents;
    sf_link requests; /* linked by pool.link, oldest first */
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
    sf_host *host = request->pool.host;
    sf_link_remove(&attempt->link);
    if (attempt->leader)
        attempt->leader->follower = NULL;
    else if (attempt->follower)
        attempt->follower->leader = NULL;
    else
        host->in_flight--;
    host->hedges -= request->pool.hedge != NULL;
    request->pool.attempt =
        attempt == request->pool.attempt ? request->pool.hedge : request->pool.attempt;
    request->pool.hedge = NULL;
    dispatch_soon(host);
}

static void abandon(sf_attempt *attempt)
{
    attempt->transfer.abort(&attempt->transfer);
    sf_host *host = attempt->request->pool.host;
    bool is_silent =
        !attempt->transfer.reply.status && sf_now_ms() >= attempt->started_ms + MIN_SILENCE_MS;
    if (is_silent && attempt->transfer.follows)
        sf_pipelining_failed(&host->pipelining, sf_now_ms());
    else if (is_silent)
        sf_host_blame_address(host, attempt, sf_now_ms());
    if (attempt->follower) /* it loses its connection, which is not the host's fault */
        attempt->follower->transfer.follows = 0;
    detach(attempt);
    sf_attempt_close(attempt);
}

static void stop_resolving(const sf_request *request)
{
    if (request->shard->redirect.resolver == request)
        request->shard->redirect.resolver = NULL;
}

static void withdraw(sf_request *request)
{
    sf_timer_stop(&request->pool.retry_timer);
    sf_link_remove(&request->link);
    sf_link_remove(&request->pool.link);
    stop_resolving(request);
    sf_comparison_cancel(request->pool.comparison);
    request->pool.comparison = NULL;
    if (request->pool.hedge)
        abandon(request->pool.hedge);
    if (request->pool.attempt)
        abandon(request->pool.attempt);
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
    request->pool.retry_timer.fire = on_retry_timer;
    sf_timer_start(pool_of(request)->reactor, &request->pool.retry_timer,
                   sf_now_ms() + delay_ms + 1);
}

/* How soon a request checks again for the target, address or credentials that it awaits. */
static uint64_t ask_again_ms(const sf_request *request)
{
    return sf_clamp((sf_now_ms() - request->pool.submitted_ms) / 4, 1, MAX_ASK_AGAIN_MS);
}

/* Whether another request or machine is finding out what this request needs to know. */
static bool awaits_another(const sf_request *request, bool resolves)
{
    const sf_shard *shard = request->shard;
    sf_target_sharing *targets = shard->tenant->targets;
    if (request->pool.disputes > 0 && shard->replicas && shard->replicas->comparison)
        return true;
    return resolves && (shard->redirect.resolver ||
                        (targets && targets->awaits(targets, shard, request->pool.submitted_ms)));
}

static bool enqueue(sf_request *request)
{
    char *location = sf_attempt_locate(request);
    if (!location)
        return false;
    sf_host_name name = sf_host_name_of(request, location);
    bool resolves = request->shard->tenant->provider->resolves(request, location);
    free(location);
    stop_resolving(request);
    if (awaits_another(request, resolves)) {
        wait_ms(request, ask_again_ms(request));
        return true;
    }
    if (resolves)
        request->shard->redirect.resolver = request;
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
    sf_request *request = SF_CONTAINER(timer, sf_request, pool.retry_timer);
    if (!enqueue(request))
        fail_for_memory(request);
}

static void enqueue_after(sf_request *request, uint64_t delay_ms)
{
    if (delay_ms > 0 || !enqueue(request))
        wait_ms(request, delay_ms);
}

static void on_compared(sf_request *request, const sf_failure *failure)
{
    request->pool.comparison = NULL;
    if (!failure) {
        enqueue_after(request, 0);
        return;
    }
    withdraw(request);
    sf_request_finish(request, failure);
}

/* The request is sent again after the comparison, and then meets its verdict. */
static void settle_dispute(sf_attempt *attempt)
{
    sf_request *request = attempt->request;
    const sf_shard_replicas *replicas = request->shard->replicas;
    uint64_t tag = attempt->transfer.reply.validator.tag;
    if ((replicas && replicas->changed_tag == tag) || ++request->pool.disputes > MAX_DISPUTES)
        fail_request(request, &attempt->transfer.failure);
    else if (replicas && replicas->comparison)
        enqueue_after(request, 0);
    else if (!(request->pool.comparison =
                   sf_comparison_start(request, tag, sf_request_submit, on_compared)))
        fail_for_memory(request);
}

static void on_transfer_ended(sf_transfer *transfer)
{
    sf_attempt *attempt = SF_CONTAINER(transfer, sf_attempt, transfer);
    sf_request *request = attempt->request;
    sf_attempt_conclude(attempt);
    if (request->offset + request->received > attempt->transfer.offset) {
        request->pool.redirects = request->pool.hops = 0;
        request->pool.key_changes = request->pool.whole_replies = request->pool.disputes = 0;
        request->pool.waits_for_target = false;
    }
    detach(attempt);
    sf_host_learn(request->pool.host, attempt, sf_now_ms());
    if (attempt->transfer.outcome == SF_OUTCOME_BODY && request->received == request->bytes) {
        withdraw(request);
        sf_request_finish(request, NULL);
    } else if (request->pool.attempt && attempt->transfer.outcome != SF_OUTCOME_FATAL) {
        /* The request's other attempt goes on. */
        if (attempt->transfer.outcome == SF_OUTCOME_THROTTLED)
            sf_host_pause(request->pool.host, attempt, 0, sf_now_ms());
        else if (attempt->transfer.outcome == SF_OUTCOME_REFUSED)
            sf_attempt_forget_target(attempt);
    } else if (attempt->transfer.outcome == SF_OUTCOME_DISPUTED) {
        settle_dispute(attempt);
    } else {
        uint64_t delay_ms = sf_next_attempt_delay_ms(attempt, &pool_of(request)->jitter_seed);
        if (delay_ms == SF_RETRY_NEVER)
            fail_request(request, &attempt->transfer.failure);
        else
            enqueue_after(request, delay_ms);
    }
    sf_attempt_close(attempt);
}

/* Looks for stalled and overdue attempts. It ends at most one and sets its timer again, since the
 * request's callback may close this host. */
static void watch(sf_timer *timer)
{
    sf_host *host = SF_CONTAINER(timer, sf_host, watch_timer);
    uint64_t now_ms = sf_reactor_now_ms(host->pool->reactor);
    SF_LIST_EACH(sf_attempt, each, &host->attempts) {
        if (each->transfer.poll)
            each->transfer.poll(&each->transfer);
    }
    sf_attempt *attempt = sf_host_find_stalled(host, now_ms);
    sf_request *overdue = attempt ? NULL : sf_host_find_overdue(host, 2, now_ms);
    /* If there was no free slot for a hedged request, abort the slow transfer and resume it from
     * its current offset. A pipelined request may also have been dropped by the host. */
    const sf_transfer *slow = overdue ? &overdue->pool.attempt->transfer : NULL;
    if (slow && !overdue->pool.hedge && (slow->reply.status == 206 || slow->follows))
        attempt = overdue->pool.attempt;
    if (host->in_flight > 0)
        sf_timer_start(host->pool->reactor, timer, attempt ? 0 : now_ms + WATCH_MS);
    if (!attempt) {
        host->has_overdue = sf_host_find_overdue(host, 1, now_ms) != NULL;
        dispatch_soon(host);
        return;
    }
    attempt->transfer.abort(&attempt->transfer);
    if (overdue) {
        overdue->pool.hedges++;
        attempt->transfer.outcome = SF_OUTCOME_AGAIN;
    } else if (attempt->transfer.outcome == SF_OUTCOME_BODY) {
        /* If the body of an error reply stalls, the error stays the outcome. */
        attempt->has_stalled = true;
        sf_transfer_fail(&attempt->transfer, SF_OUTCOME_RETRY,
                         "%s arrived for %.1f s (stall_timeout)",
                         attempt->transfer.quiet_bytes ? "next to nothing" : "nothing",
                         (double)(now_ms - attempt->transfer.active_ms) / 1000);
    }
    on_transfer_ended(&attempt->transfer);
}

static sf_transport transport_for(const sf_host *host, const sf_attempt *attempt)
{
    const sf_request *request = attempt->request;
    if (sf_url_is_pipe(attempt->transfer.location))
        return SF_TRANSPORT_PIPE;
    if (sf_url_is_file(attempt->transfer.location))
        return SF_TRANSPORT_FILE;
    bool is_fast = request->kind == SF_REQUEST_RANGE && !attempt->resolves &&
                   !request->pool.needs_curl && !request->shard->server.needs_curl &&
                   host->is_connected && sf_http_fast_suits(&attempt->transfer);
    return is_fast ? SF_TRANSPORT_FAST : SF_TRANSPORT_CURL;
}

static void on_nearing_end(sf_transfer *transfer)
{
    sf_attempt *attempt = SF_CONTAINER(transfer, sf_attempt, transfer);
    attempt->invites = true;
    dispatch_soon(attempt->request->pool.host);
}

static bool start_transport(sf_host *host, sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    transfer->nears_end = on_nearing_end;
    transfer->lead_ms = sf_pipelining_lead_ms(
        &host->pipelining, attempt->request->shard->tenant->hosts.round_trip_ms, sf_now_ms());
    sf_transport transport = transport_for(host, attempt);
    if (sf_attempt_start_on_thread(attempt, host->pool->io_threads, transport))
        return true;
    return sf_transport_start(transport, transfer, &host->pool->fast, &host->pool->curl);
}

/* Returns 0, SF_PENDING, or a negative cause with the transfer's outcome set. Only libcurl knows
 * whether no_proxy spares a host its proxy, so where one is set, libcurl looks the name up. */
static int prepare(sf_host *host, sf_attempt *attempt)
{
    sf_transfer *transfer = &attempt->transfer;
    int rc = sf_attempt_prepare(attempt);
    if (rc != 0 || !transfer->url.port || *sf_access_proxy(transfer->access, &transfer->url))
        return rc;
    transfer->name_status =
        sf_addresses_route(&host->addresses, &transfer->url, transfer->access->stall_timeout_ms,
                           &transfer->route, &transfer->failure);
    if (transfer->name_status == SF_NAME_FOUND || transfer->name_status == SF_NAME_PENDING)
        return transfer->name_status == SF_NAME_FOUND ? 0 : SF_PENDING;
    transfer->outcome = SF_OUTCOME_RETRY;
    return SF_CAUSE_SOURCE;
}

/* If the request already has an attempt, the new one is its hedge. A hedge that cannot be started
 * leaves the request as it is. With a `leader`, the attempt follows that one, or else the request
 * goes back into the queue. */
static void start_attempt(sf_host *host, sf_request *request, sf_attempt *leader)
{
    sf_attempt *attempt = sf_attempt_open(request, host->pool->reactor, on_transfer_ended);
    if (!attempt) {
        if (!request->pool.attempt)
            fail_for_memory(request);
        return;
    }
    /* The shard's target may have changed while this request waited. */
    bool has_moved =
        strcmp(sf_host_name_of(request, attempt->transfer.location).text, host->name.text) != 0;
    int rc = has_moved ? 0 : prepare(host, attempt);
    bool cannot_follow = leader && (rc != 0 || transport_for(host, attempt) != SF_TRANSPORT_FAST ||
                                    attempt->transfer.needs_new_connection);
    if (has_moved || rc == SF_PENDING || cannot_follow ||
        (request->pool.attempt && attempt->resolves)) {
        sf_attempt_close(attempt);
        if (!request->pool.attempt)
            enqueue_after(request, rc == SF_PENDING ? ask_again_ms(request) : 0);
        return;
    }
    if (leader) {
        leader->follower = attempt;
        attempt->leader = leader;
        attempt->transfer.follows = leader->transfer.invitation;
    }
    attempt->episode = host->throttle.episode;
    host->hedges += request->pool.attempt != NULL;
    *(request->pool.attempt ? &request->pool.hedge : &request->pool.attempt) = attempt;
    request->shard->tenant->traffic.requests++;
    host->in_flight += !leader;
    sf_quota_spend(&host->quota, sf_now_ms());
    sf_list_append(&host->attempts, &attempt->link);
    if (!sf_timer_running(&host->watch_timer))
        sf_timer_start(host->pool->reactor, &host->watch_timer,
                       attempt->transfer.active_ms + WATCH_MS);
    if (rc < 0 || !start_transport(host, attempt))
        on_transfer_ended(&attempt->transfer);
}

/* Picks an overdue request to hedge, or NULL. Its first attempt keeps running, since the host may
 * really need that long. A hedge that is overdue too is replaced. */
static sf_request *choose_to_hedge(sf_host *host, uint64_t now_ms)
{
    sf_request *request = host->has_overdue ? sf_host_find_overdue(host, 1, now_ms) : NULL;
    if (request && request->pool.hedge)
        abandon(request->pool.hedge);
    host->has_overdue = request && host->hedges * SLOTS_PER_HEDGE < sf_host_bound(host);
    if (!host->has_overdue)
        return NULL;
    request->pool.hedges++;
    return request;
}

static void pipeline_next(sf_host *host, uint64_t now_ms)
{
    sf_attempt *leader = sf_host_find_leader(host, now_ms);
    if (!leader)
        return;
    leader->invites = false;
    sf_request *request = SF_CONTAINER(sf_list_pop(&host->queue), sf_request, link);
    dispatch_soon(host);
    start_attempt(host, request, leader);
}

/* Starts one request and sets its timer again for the next. A request that ends at once runs its
 * owner's callback, which may close this host. */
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
            SF_CONTAINER(host->queue.next, sf_request, link)->shard->tenant->hosts.has_rationed =
                true;
        sf_timer_start(host->pool->reactor, timer, rationed_ms);
    } else if (host->in_flight < sf_throttle_allowance(&host->throttle, bound, now_ms)) {
        request = choose_to_hedge(host, now_ms);
        if (!request && !sf_list_empty(&host->queue))
            request = SF_CONTAINER(sf_list_pop(&host->queue), sf_request, link);
        dispatch_soon(host);
        if (request)
            start_attempt(host, request, NULL);
    } else if (!sf_list_empty(&host->queue)) {
        pipeline_next(host, now_ms);
    }
}

void sf_request_submit(sf_request *request)
{
    request->received = 0;
    request->pool = (sf_pool_entry){.submitted_ms = sf_now_ms()};
    request->cancel = withdraw;
    sf_list_append(&pool_of(request)->requests, &request->pool.link);
    enqueue_after(request, 0);
}

void sf_request_resume(sf_request *request)
{
    sf_transfer *transfer = request->pool.attempt ? &request->pool.attempt->transfer : NULL;
    if (!transfer || !transfer->is_paused)
        return;
    transfer->is_paused = false;
    transfer->active_ms = sf_now_ms();
    transfer->resume(transfer);
}

bool sf_tenant_describe_wait(const sf_tenant *tenant, sf_failure *description)
{
    const sf_link *requests = &tenant->pool->requests;
    const sf_request *first = NULL;
    for (sf_link *link = requests->next; link != requests; link = link->next) {
        const sf_request *request = SF_CONTAINER(link, sf_request, pool.link);
        if (request->shard->tenant == tenant && request->pool.host &&
            (!first || request->deadline_ms < first->deadline_ms))
            first = request;
    }
    if (first)
        sf_host_describe_wait(first->pool.host, first, sf_now_ms(), description);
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
    if (tenant->account)
        tenant->provider->forget(tenant);
    SF_LIST_EACH(sf_host, host, &tenant->pool->hosts) {
        sf_host_dismiss(host, tenant);
        /* A host's pause and quota are remembered, for later tenants. */
        if (host->tenant_count == 0 &&
            sf_now_ms() >= sf_max(host->throttle.paused_until_ms, host->quota.renewal_ms))
            sf_host_close(host);
        else
            dispatch_soon(host);
    }
}

sf_link *sf_pool_residents(sf_pool *pool)
{
    return &pool->residents;
}

sf_reactor *sf_pool_reactor(const sf_pool *pool)
{
    return pool->reactor;
}

const sf_io_threads *sf_pool_io_threads(const sf_pool *pool)
{
    return pool->io_threads;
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

int sf_pool_open(sf_reactor *reactor, unsigned cpus, sf_io_thread_count io_threads, sf_pool **out,
                 sf_failure *failure)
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
    sf_http_fast_init(&pool->fast, reactor);
    sf_list_init(&pool->residents);
    pool->jitter_seed = (unsigned)(sf_now_ms() ^ (uint64_t)getpid() << 12);
    sf_list_init(&pool->hosts);
    sf_list_init(&pool->requests);
    pool->cpu_thread_pool = sf_thread_pool_open(reactor, cpus);
    pool->disk_thread_pool = sf_thread_pool_open(reactor, DISK_THREADS);
    pool->cache_thread_pool = sf_thread_pool_open(reactor, CACHE_THREADS);
    pool->io_threads = io_threads.most ? sf_io_threads_open(reactor, io_threads) : NULL;
    if ((io_threads.most && !pool->io_threads) || !pool->cpu_thread_pool ||
        !pool->disk_thread_pool || !pool->cache_thread_pool) {
        rc = sf_fail_errno(failure, errno, "prepare threads");
        sf_pool_close(pool);
        return rc;
    }
    *out = pool;
    return 0;
}

int sf_pool_open_as_set(sf_reactor *reactor, unsigned cpus, sf_pool **out, sf_failure *failure)
{
    sf_io_thread_count io_threads;
    int rc = sf_io_thread_count_from_environment(cpus, &io_threads, failure);
    return rc < 0 ? rc : sf_pool_open(reactor, cpus, io_threads, out, failure);
}

void sf_pool_close(sf_pool *pool)
{
    if (!pool)
        return;
    /* Tenants leave their work on files behind. The end of a read may start a file's closing. */
    sf_thread_pool_drain(pool->disk_thread_pool);
    sf_thread_pool_drain(pool->cache_thread_pool);
    for (sf_link *link; (link = sf_list_pop(&pool->residents));) {
        sf_pool_resident *resident = SF_CONTAINER(link, sf_pool_resident, link);
        resident->close(resident);
    }
    for (sf_link *link; (link = sf_list_pop(&pool->hosts));)
        sf_host_close(SF_CONTAINER(link, sf_host, link));
    sf_thread_pool_close(pool->cpu_thread_pool);
    sf_thread_pool_close(pool->disk_thread_pool);
    sf_thread_pool_close(pool->cache_thread_pool);
    sf_io_threads_close(pool->io_threads);
    sf_http_fast_clear(&pool->fast);
    sf_curl_close(&pool->curl);
    free(pool);
}
