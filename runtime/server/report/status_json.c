#include "runtime/server/report/status_json.h"

#include "io/base/json.h"
#include "runtime/server/stream/consumer.h"

#define NUMBER(value) (json_int_t) sf_min(value, INT64_MAX)

static json_t *describe_rank(const sf_consumer *consumer)
{
    sf_wait_stats wait_stats = consumer->batch_queue.ring->control->wait_stats;
    sf_wait_summary reading = sf_wait_stats_read(wait_stats, sf_now_us());
    return json_pack("{sI si sI sI sI sI sI sf sf sf sf sf ss ss}", "id", NUMBER(consumer->id),
                     "pid", consumer->client_pid, "rank", NUMBER(consumer->spec.split.rank),
                     "world_size", NUMBER(consumer->spec.split.world_size), "epoch",
                     NUMBER(wait_stats.epoch), "position", NUMBER(wait_stats.position), "samples",
                     NUMBER(reading.samples), "samples_per_second", reading.samples_per_second,
                     "network_seconds", reading.seconds[SF_ACTIVITY_NETWORK], "worker_seconds",
                     reading.seconds[SF_ACTIVITY_WORK], "trainer_seconds",
                     reading.seconds[SF_ACTIVITY_TRAINING], "waiting_share", reading.waiting_share,
                     "bottleneck", reading.bottleneck, "verdict", reading.verdict);
}

/* Takes over `array` and `item`. Returns the array, or NULL if either is NULL or memory is short.
 */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *describe_exchange(const sf_stream *stream)
{
    static const char *const states[] = {[SF_CHANNEL_CLOSED] = "closed",
                                         [SF_CHANNEL_OPENING] = "opening",
                                         [SF_CHANNEL_OPEN] = "open"};
    const sf_peer_counters *counters = &stream->peers.counters;
    return json_pack("{ss sI sI sI sI sI sI}", "state",
                     states[stream->channel ? stream->channel->state : SF_CHANNEL_CLOSED],
                     "tables_received", NUMBER(counters->tables_received), "tables_published",
                     NUMBER(counters->tables_published), "messages_rejected",
                     NUMBER(counters->messages_rejected), "timeouts", NUMBER(counters->timeouts),
                     "absent_ranks", NUMBER(sf_roster_absent_ranks(&stream->peers.roster)),
                     "signed_urls_received", NUMBER(stream->peers.targets.received));
}

static json_t *describe_stream(sf_stream *stream)
{
    json_t *ranks = json_array();
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        ranks = consumer->spec.is_search ? ranks : append(ranks, describe_rank(consumer));
    const sf_stream_spec *spec = &stream->open.stream;
    sf_traffic traffic = sf_stream_traffic(stream);
    return json_pack(
        "{sI so sI sI sI sI sI sf sI sI sI so so}", "id", NUMBER(stream->id), "first_shard",
        sf_json_text(sf_shard_label(spec, 0).text), "shards", NUMBER(spec->shards), "requests",
        NUMBER(traffic.requests), "retries", NUMBER(traffic.retries), "throttled",
        NUMBER(traffic.throttled), "bytes_fetched", NUMBER(traffic.bytes), "bytes_per_second",
        sf_rate_update(&stream->byte_rate, traffic.bytes, sf_now_us()), "bytes_from_cache",
        NUMBER(traffic.cached_bytes), "memory_bytes",
        NUMBER(sf_arena_resident_bytes(stream->window_cache.arena)), "memory_limit_bytes",
        NUMBER(stream->budget.limit_bytes), "exchange", describe_exchange(stream), "ranks", ranks);
}

static json_t *describe_host(const sf_host_load *load)
{
    return json_pack("{so sI sI sf}", "name", sf_json_text(*load->name ? load->name : "files"),
                     "requests_in_flight", NUMBER(load->in_flight), "request_limit",
                     NUMBER(load->limit), "paused_seconds", (double)load->paused_ms / 1000);
}

char *sf_status_json(const sf_pool *pool, sf_stream *const *streams, size_t count)
{
    json_t *hosts = json_array();
    json_t *described = json_array();
    sf_host_load load;
    for (size_t nth = 0; sf_pool_load(pool, NULL, nth, &load); nth++)
        hosts = append(hosts, describe_host(&load));
    for (size_t i = 0; i < count; i++)
        described = append(described, describe_stream(streams[i]));
    json_t *all = json_pack("{si ss so so}", "server_pid", getpid(), "io",
                            sf_reactor_kind_name(sf_reactor_kind_of(sf_pool_reactor(pool))),
                            "hosts", hosts, "streams", described);
    char *text = json_dumps(all, JSON_REAL_PRECISION(9));
    json_decref(all);
    return text;
}
