#include "runtime/server/report/metrics.h"

#include "runtime/server/stream/consumer.h"

enum {
    REFRESH_MS = 250
};

/* The busiest host is the one with the fewest free request slots. */
static sf_host_load busiest_host(const sf_stream *stream)
{
    sf_host_load busiest = {.limit = stream->max_requests};
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++) {
        const sf_tenant *tenant = &stream->datasets[i].tenant;
        sf_host_load load;
        for (size_t nth = 0; sf_pool_load(tenant->pool, tenant, nth, &load); nth++) {
            if (load.limit + busiest.in_flight < busiest.limit + load.in_flight)
                busiest = load;
        }
    }
    return busiest;
}

void sf_metrics_update(sf_stream *stream)
{
    sf_traffic traffic = sf_stream_traffic(stream);
    sf_host_load load = busiest_host(stream);
    sf_rate_update(&stream->byte_rate, traffic.bytes, sf_now_us());
    const uint64_t metrics[SF_METRIC_COUNT] = {
        [SF_METRIC_IN_FLIGHT] = load.in_flight,
        [SF_METRIC_REQUEST_LIMIT] = load.limit,
        [SF_METRIC_REQUESTS] = traffic.requests,
        [SF_METRIC_RETRIES] = traffic.retries,
        [SF_METRIC_THROTTLED] = traffic.throttled,
        [SF_METRIC_BYTES] = traffic.bytes,
        [SF_METRIC_DIRECT_BYTES] = traffic.direct_bytes,
        [SF_METRIC_CACHED_BYTES] = traffic.cached_bytes,
        [SF_METRIC_MEMORY] = sf_arena_resident_bytes(stream->window_cache.arena),
        [SF_METRIC_MEMORY_LIMIT] = stream->budget.limit_bytes,
    };
    bool is_busy = (!stream->ready && !stream->failure.cause) || stream->window_cache.loading;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        sf_ring_control *control = consumer->batch_queue.ring->control;
        control->byte_rate = stream->byte_rate;
        for (size_t i = 0; i < SF_METRIC_COUNT; i++)
            atomic_store_explicit(&control->metrics[i], metrics[i], memory_order_relaxed);
        /* A retry does not wake the stream, so a timer keeps the counters current. */
        if (is_busy || consumer->batch_queue.fetching)
            sf_stream_wake(stream, sf_now_ms() + REFRESH_MS);
    }
}
