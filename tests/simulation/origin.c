#include "tests/simulation/origin.h"

#include "io/transports/http_curl.h"
#include "tests/simulation/world.h"

typedef enum {
    NO_FAULT,
    THROTTLE,
    ERROR,
    PAGE,
    WRONG_RANGE,
    BREAK,
    STALL,
    TRICKLE,
    SILENCE,
    FAULT_KINDS,
} fault;

typedef struct {
    uint32_t in_flight;
    uint64_t paused_until_ms;
} host;

typedef struct {
    sf_timer timer;
    sf_transfer *transfer; /* NULL while it is free */
    host *at;
    fault fault;
    bool is_over_capacity;
    uint64_t started_ms;
    const uint8_t *body;
    uint64_t good_bytes; /* of the body, before its fault */
} exchange;

static origin_settings settings;
static origin_counts counts;
static host hosts[2]; /* the origin, and where it redirects to */
static exchange exchanges[4096];

const char *const *origin_locations(void)
{
    static char texts[MAX_LISTED_SHARDS][32];
    static const char *locations[MAX_LISTED_SHARDS];
    for (size_t i = 0; !locations[MAX_LISTED_SHARDS - 1]; i++) {
        snprintf(texts[i], sizeof texts[i], ORIGIN_URL "%zu", i);
        locations[i] = texts[i];
    }
    return locations;
}

void origin_begin(const origin_settings *given)
{
    require(hosts[0].in_flight + hosts[1].in_flight == 0, "a request was left open");
    settings = *given;
    counts = (origin_counts){0};
    origin_forget_pauses();
}

origin_counts origin_so_far(void)
{
    return counts;
}

void origin_forget_pauses(void)
{
    hosts[0].paused_until_ms = hosts[1].paused_until_ms = 0;
}

static void abort_transfer(sf_transfer *transfer)
{
    exchange *own = transfer->state;
    sf_timer_stop(&own->timer);
    own->at->in_flight--;
    own->transfer = NULL;
}

static void end(exchange *own)
{
    sf_transfer *transfer = own->transfer;
    abort_transfer(transfer);
    transfer->ended(transfer);
}

static bool breaks_down(exchange *own, bool anyway)
{
    if (!anyway && (world.now_ms < settings.down_from_ms || world.now_ms >= settings.down_until_ms))
        return false;
    sf_transfer_fail(own->transfer, SF_OUTCOME_RETRY, "the connection broke");
    end(own);
    return true;
}

static void send_body(sf_timer *timer)
{
    exchange *own = SF_CONTAINER(timer, exchange, timer);
    sf_transfer *transfer = own->transfer;
    if (breaks_down(own, own->good_bytes == 0 && own->fault == BREAK) ||
        (own->good_bytes == 0 && own->fault == STALL))
        return;
    uint64_t bytes = own->good_bytes ? sf_min(1 + world_below(200000), own->good_bytes) : 1;
    uint64_t delay_ms = own->good_bytes ? bytes / settings.bytes_per_ms : 900;
    own->good_bytes -= sf_min(bytes, own->good_bytes);
    size_t taken = sf_transfer_take(transfer, own->body, bytes);
    own->body += taken;
    counts.bytes += taken;
    if (transfer->body_bytes == 0 || transfer->outcome != SF_OUTCOME_BODY)
        end(own);
    else
        world_after(timer, delay_ms);
}

static void write_refusal(exchange *own, char *head, size_t room)
{
    uint64_t seconds = own->is_over_capacity ? 1 : world_below(4);
    bool is_quota = !own->is_over_capacity && world_below(3) == 0;
    snprintf(head, room, "HTTP/1.1 %d\r\n%s%" PRIu64 "\r\n",
             own->is_over_capacity || world_below(3) ? 429 : 503,
             is_quota ? "RateLimit: \"a\";r=0;t=" : "Retry-After: ", seconds);
    own->at->paused_until_ms = sf_max(own->at->paused_until_ms, world.now_ms + 1000 * seconds);
    counts.refused++;
}

static void write_success(exchange *own, size_t shard, char *head, size_t room)
{
    const sf_transfer *transfer = own->transfer;
    const corpus *data = settings.data;
    bool is_index = shard >= data->listed_count;
    uint64_t size = is_index ? data->index_bytes : data->shards[data->listed[shard]].stored_bytes;
    bool is_whole = settings.ignores_range || !transfer->sends_range || size == 0;
    uint64_t first = is_whole ? 0 : transfer->offset;
    uint64_t bytes = is_whole ? size : sf_min(transfer->bytes, size - first);
    uint64_t shift = own->fault == WRONG_RANGE;
    require(first + bytes <= size, "a request past the end");
    int used =
        snprintf(head, room, "HTTP/1.1 %d\r\n%sContent-Length: %" PRIu64 "\r\n",
                 is_whole ? 200 : 206, settings.gives_no_version ? "" : "ETag: a\r\n", bytes);
    if (!is_whole)
        snprintf(head + used, room - (size_t)used,
                 "Content-Range: bytes %" PRIu64 "-%" PRIu64 "/%" PRIu64 "\r\n", first + shift,
                 first + shift + bytes - 1, size);
    own->body =
        (is_index ? (uint8_t *)data->index : data->shards[data->listed[shard]].stored) + first;
    own->good_bytes = own->fault >= BREAK && bytes > 0 ? world_below(bytes) : bytes;
}

static void send_head(sf_timer *timer)
{
    static char target[64];
    exchange *own = SF_CONTAINER(timer, exchange, timer);
    sf_transfer *transfer = own->transfer;
    char *query;
    size_t shard = strtoul(transfer->url.path + 1, &query, 10);
    char head[300];
    if (breaks_down(own, false) || own->fault == SILENCE)
        return;
    if (own->fault == THROTTLE || own->is_over_capacity) {
        write_refusal(own, head, sizeof head);
    } else if (own->fault == ERROR) {
        snprintf(head, sizeof head, "HTTP/1.1 %d\r\n",
                 (int)ONE_OF(&world.random, 408, 500, 502, 504));
    } else if (own->fault == PAGE) {
        strcpy(head, "HTTP/1.1 200\r\nContent-Type: text/html\r\n");
    } else if (settings.signature_ms && own->at == hosts) {
        strcpy(head, "HTTP/1.1 302\r\n");
        snprintf(target, sizeof target, "http://cdn/%zu?%" PRIu64, shard,
                 world.now_ms + settings.signature_ms);
        transfer->redirect = target;
    } else if (own->at != hosts && strtoull(query + 1, NULL, 10) < own->started_ms) {
        strcpy(head, "HTTP/1.1 403\r\n");
    } else {
        write_success(own, shard, head, sizeof head);
    }
    require(sf_reply_parse(&transfer->reply, head, strlen(head), 0) == 0, head);
    transfer->judge(transfer);
    timer->fire = send_body;
    if (transfer->outcome == SF_OUTCOME_BODY && transfer->body_bytes > 0)
        world_after(timer, 0);
    else
        end(own);
}

bool __wrap_sf_http_curl_start(sf_curl *curl, sf_transfer *transfer);
sf_name_status __wrap_sf_addresses_route(sf_addresses *addresses, const sf_url *url,
                                         uint64_t patience_ms, sf_route *route,
                                         sf_failure *failure);

/* Without a route, no transfer takes the fast path. */
sf_name_status __wrap_sf_addresses_route(sf_addresses *addresses, const sf_url *url,
                                         uint64_t patience_ms, sf_route *route, sf_failure *failure)
{
    (void)addresses, (void)url, (void)patience_ms, (void)route, (void)failure;
    return SF_NAME_FOUND;
}

bool __wrap_sf_http_curl_start(sf_curl *curl, sf_transfer *transfer)
{
    (void)curl;
    host *at = &hosts[!sf_starts_with(transfer->location, ORIGIN_URL)];
    require(++at->in_flight <= settings.bound, "more requests than max_requests");
    require(settings.has_several_clients || world.now_ms >= at->paused_until_ms,
            "a request during a pause");
    exchange *own = exchanges;
    while (own->transfer)
        own++;
    *own = (exchange){.timer.fire = send_head,
                      .transfer = transfer,
                      .at = at,
                      .started_ms = transfer->active_ms,
                      .is_over_capacity = settings.capacity && at->in_flight > settings.capacity};
    if (++counts.requests == settings.stalled_request)
        own->fault = STALL;
    else if (world_below(100) < settings.fault_percent)
        own->fault = (fault)(1 + world_below(FAULT_KINDS - 1));
    transfer->state = own;
    transfer->abort = abort_transfer;
    world_after(&own->timer, 1 + world_below(settings.max_latency_ms));
    return true;
}
