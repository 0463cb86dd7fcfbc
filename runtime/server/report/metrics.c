#include "runtime/server/report/metrics.h"

#include "runtime/server/stream/consumer.h"

enum {
    GAUGE_MS = 250
};

/* The one with the fewest places to spare. */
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

void sf_gauges_update(sf_stream *stream)
{
    sf_traffic traffic = sf_stream_traffic(stream);
    sf_host_load load = busiest_host(stream);
    sf_rate_update(&stream->byte_rate, traffic.bytes, sf_now_us());
    const uint64_t gauges[SF_GAUGE_COUNT] = {
        [SF_GAUGE_IN_FLIGHT] = load.in_flight,
        [SF_GAUGE_REQUEST_LIMIT] = load.limit,
        [SF_GAUGE_REQUESTS] = traffic.requests,
        [SF_GAUGE_RETRIES] = traffic.retries,
        [SF_GAUGE_THROTTLED] = traffic.throttled,
        [SF_GAUGE_BYTES] = traffic.bytes,
        [SF_GAUGE_DIRECT_BYTES] = traffic.direct_bytes,
        [SF_GAUGE_CACHED_BYTES] = traffic.cached_bytes,
        [SF_GAUGE_MEMORY] = sf_arena_resident_bytes(stream->store.arena),
        [SF_GAUGE_MEMORY_LIMIT] = stream->budget.limit_bytes,
    };
    bool is_busy = (!stream->ready && !stream->failure.cause) || stream->store.loading;
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds) {
        sf_ring_control *control = feed->outbox.ring->control;
        control->byte_rate = stream->byte_rate;
        for (size_t i = 0; i < SF_GAUGE_COUNT; i++)
            atomic_store_explicit(&control->gauges[i], gauges[i], memory_order_relaxed);
        if (is_busy || feed->outbox.fetching) /* retries ask for no pump */
            sf_stream_wake(stream, sf_now_ms() + GAUGE_MS);
    }
}
