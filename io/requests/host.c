#include "io/requests/host.h"

#include <inttypes.h>

sf_host_name sf_host_name_of(const sf_request *request, const char *location)
{
    sf_host_name name;
    sf_url url;
    if (sf_url_split(location, &url))
        snprintf(name.text, sizeof name.text, "%s%s", url.origin,
                 request->shard->tenant->provider->is_api(request, location) ? "/api" : "");
    else
        snprintf(name.text, sizeof name.text, "%s", sf_url_is_pipe(location) ? "pipe:" : "");
    return name;
}

sf_host *sf_host_find(sf_link *hosts, sf_host_name name)
{
    SF_LIST_EACH(sf_host, host, hosts) {
        if (strcmp(host->name.text, name.text) == 0)
            return host;
    }
    sf_host *host = calloc(1, sizeof *host);
    if (!host)
        return NULL;
    host->name = name;
    sf_list_init(&host->queue);
    sf_list_init(&host->attempts);
    sf_list_append(hosts, &host->link);
    return host;
}

void sf_host_close(sf_host *host)
{
    sf_link_remove(&host->link);
    sf_timer_stop(&host->dispatch_timer);
    sf_timer_stop(&host->watch_timer);
    sf_addresses_clear(&host->addresses);
    free(host->tenants);
    free(host);
}

bool sf_host_has_tenant(const sf_host *host, const sf_tenant *tenant)
{
    for (size_t i = 0; i < host->tenant_count; i++) {
        if (host->tenants[i] == tenant)
            return true;
    }
    return false;
}

bool sf_host_admit(sf_host *host, const sf_tenant *tenant)
{
    if (sf_host_has_tenant(host, tenant))
        return true;
    if (!sf_vector_reserve(&host->tenants, &host->tenant_capacity, host->tenant_count + 1,
                           sizeof(const sf_tenant *)))
        return false;
    host->tenants[host->tenant_count++] = tenant;
    return true;
}

void sf_host_dismiss(sf_host *host, const sf_tenant *tenant)
{
    size_t kept = 0;
    for (size_t i = 0; i < host->tenant_count; i++) {
        if (host->tenants[i] != tenant)
            host->tenants[kept++] = host->tenants[i];
    }
    host->tenant_count = kept;
}

uint32_t sf_host_bound(const sf_host *host)
{
    uint64_t bound = UINT32_MAX;
    for (size_t i = 0; i < host->tenant_count; i++)
        bound = sf_min(bound, host->tenants[i]->max_requests);
    return (uint32_t)bound;
}

void sf_host_enqueue(sf_host *host, sf_request *request)
{
    SF_LIST_INSERT_BY(sf_request, request, &host->queue, deadline_ms);
    request->pool.host = host;
}

void sf_host_blame_address(sf_host *host, const sf_attempt *attempt, uint64_t now_ms)
{
    const sf_transfer *transfer = &attempt->transfer;
    if (transfer->route.count > 0)
        sf_addresses_note_fault(&host->addresses,
                                *transfer->peer.text ? &transfer->peer : transfer->route.each,
                                now_ms);
}

static void learn_of_address(sf_host *host, const sf_attempt *attempt, uint64_t now_ms)
{
    const sf_transfer *transfer = &attempt->transfer;
    bool is_at_fault = transfer->is_unreachable || attempt->has_stalled ||
                       (transfer->outcome == SF_OUTCOME_RETRY && !transfer->reply.status);
    attempt->request->pool.needs_new_connection = is_at_fault;
    if (is_at_fault) {
        sf_host_blame_address(host, attempt, now_ms);
    } else if (transfer->reply.status && *transfer->peer.text && transfer->route.count > 0) {
        host->is_connected = true;
        sf_addresses_note_reply(&host->addresses, &transfer->peer);
    }
}

static void learn_of_latency(sf_host *host, const sf_attempt *attempt, uint64_t took_ms)
{
    uint64_t *round_trip_ms = &attempt->request->shard->tenant->hosts.round_trip_ms;
    *round_trip_ms = sf_min(*round_trip_ms ? *round_trip_ms : UINT64_MAX, took_ms + 1);
    sf_latency_note(&host->latency, attempt->transfer.bytes, took_ms);
}

void sf_host_learn(sf_host *host, const sf_attempt *attempt, uint64_t now_ms)
{
    const sf_reply *reply = &attempt->transfer.reply;
    host->answered |= reply->status != 0 || attempt->transfer.was_sent;
    learn_of_address(host, attempt, now_ms);
    if (attempt->transfer.follows && !reply->status)
        sf_pipelining_failed(&host->pipelining, now_ms);
    if (reply->status && reply->quota_left != SF_UNKNOWN)
        sf_quota_told(&host->quota, reply->quota_left, reply->quota_ms, host->in_flight, now_ms);
    if (attempt->transfer.outcome == SF_OUTCOME_BODY) {
        sf_throttle_succeeded(&host->throttle, sf_host_bound(host), attempt->episode, now_ms);
        if (reply->status == 206)
            learn_of_latency(host, attempt, now_ms - attempt->started_ms);
    } else if (attempt->transfer.failure.cause &&
               attempt->transfer.outcome != SF_OUTCOME_REDIRECT) {
        host->fault = attempt->transfer.failure;
        host->fault_ms = now_ms;
    }
}

void sf_host_pause(sf_host *host, const sf_attempt *attempt, uint64_t pause_ms, uint64_t now_ms)
{
    const sf_reply *reply = &attempt->transfer.reply;
    attempt->request->shard->tenant->traffic.throttled++;
    pause_ms = sf_max(pause_ms, reply->wait_ms == SF_UNKNOWN ? 0 : reply->wait_ms);
    sf_throttle_refused(&host->throttle, sf_host_bound(host), attempt->episode,
                        reply->status == 429 && reply->quota_left != 0, pause_ms + 1, now_ms);
}

/* A follower keeps a slot taken, so there is none while a hedge needs a slot or the host throttles.
 */
sf_attempt *sf_host_find_leader(sf_host *host, uint64_t now_ms)
{
    uint32_t bound = sf_host_bound(host);
    if (host->has_overdue || host->in_flight > bound || now_ms < host->pipelining.paused_until_ms ||
        sf_throttle_allowance(&host->throttle, bound, now_ms) < bound)
        return NULL;
    SF_LIST_EACH(sf_attempt, attempt, &host->attempts) {
        if (attempt->invites && !attempt->leader)
            return attempt;
    }
    return NULL;
}

sf_attempt *sf_host_find_stalled(sf_host *host, uint64_t now_ms)
{
    SF_LIST_EACH(sf_attempt, attempt, &host->attempts) {
        if (!attempt->transfer.is_paused &&
            now_ms >= attempt->transfer.active_ms +
                          attempt->request->shard->tenant->access->stall_timeout_ms)
            return attempt;
    }
    return NULL;
}

sf_request *sf_host_find_overdue(sf_host *host, unsigned times, uint64_t now_ms)
{
    SF_LIST_EACH(sf_attempt, attempt, &host->attempts) {
        sf_request *request = attempt->request;
        /* Only ranges are hedged: a whole file is costly, and the Hub rations its resolves. */
        if (request->sink || request->shard->server.ignores_range || attempt->resolves ||
            (request->pool.hedge && attempt != request->pool.hedge))
            continue;
        if (now_ms >= attempt->started_ms + times * sf_latency_patience_ms(&host->latency,
                                                                           attempt->transfer.bytes,
                                                                           request->pool.hedges))
            return request;
    }
    return NULL;
}

sf_request *sf_host_find_impatient(sf_host *host, uint64_t now_ms)
{
    SF_LIST_EACH(sf_request, request, &host->queue) {
        if (host->throttle.paused_until_ms >
            now_ms + request->shard->tenant->access->retry_timeout_ms + 1)
            return request;
    }
    return NULL;
}

void sf_host_describe_wait(const sf_host *host, const sf_request *request, uint64_t now_ms,
                           sf_failure *description)
{
    char part[sizeof description->text];
    uint64_t resumes_ms =
        sf_max(host->throttle.paused_until_ms, sf_quota_next_ms(&host->quota, sf_host_bound(host)));
    sf_failure_set(description, SF_CAUSE_SOURCE, "%s at byte %" PRIu64 ", wanted for %" PRIu64 " s",
                   sf_url_redact(request->shard->location).text,
                   request->offset + request->received,
                   (now_ms - request->pool.submitted_ms) / 1000);
    if (resumes_ms > now_ms)
        snprintf(part, sizeof part, "its host has asked for a pause, for another %" PRIu64 " s",
                 (resumes_ms - now_ms + 999) / 1000);
    else
        snprintf(part, sizeof part, "its host has %" PRIu32 " of at most %" PRIu32 " requests",
                 host->in_flight,
                 sf_throttle_allowance(&host->throttle, sf_host_bound(host), now_ms));
    sf_failure_advise(description, part);
    if (host->fault.cause && host->fault_ms >= request->pool.submitted_ms) {
        snprintf(part, sizeof part, "its latest fault: %.200s", host->fault.text);
        sf_failure_advise(description, part);
    }
}
