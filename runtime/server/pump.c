#include "runtime/server/pump.h"

#include "runtime/server/readahead/loads.h"
#include "runtime/server/readahead/readahead.h"
#include "runtime/server/report/metrics.h"
#include "runtime/server/report/warnings.h"
#include "runtime/server/stream/admission.h"
#include "runtime/server/stream/batch_planner.h"

/* A stream keeps to the lowest max_requests among its consumers. */
static void update_request_limit(sf_stream *stream)
{
    uint64_t lowest = UINT32_MAX;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        lowest = sf_min(lowest, consumer->spec.max_requests);
    if (lowest != UINT32_MAX)
        stream->max_requests = (uint32_t)lowest;
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++)
        stream->datasets[i].tenant.max_requests = stream->datasets[i].anonymous.max_requests =
            stream->max_requests;
    /* Scans without a buffer read into the heap, which `memory` does not cover. */
    stream->window_cache.hop_bytes =
        sf_clamp(16 * SF_MIB / sf_readahead_max_loads(stream), 8 * SF_KIB, 256 * SF_KIB);
}

/* Cached sizes are checked in the background, so discovery can fail after the stream is ready. */
static void fail_if_sizes_were_wrong(sf_stream *stream)
{
    for (uint32_t i = 0; i < stream->open.stream.dataset_count && !stream->failure.cause; i++)
        if (stream->datasets[i].discovery.failure.cause)
            stream->failure = stream->datasets[i].discovery.failure;
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        if (stream->failure.cause && consumer->running)
            sf_consumer_fail(consumer, &stream->failure);
    }
}

void sf_pump(sf_stream *stream)
{
    update_request_limit(stream);
    if (!stream->ready && !stream->failure.cause)
        sf_stream_prepare(stream);
    else if (stream->ready)
        fail_if_sizes_were_wrong(stream);
    if (stream->window_cache.retire_stream || stream->failure.cause) {
        sf_stream_retire(stream);
        if (stream->holders == 0) {
            sf_stream_close(stream);
            return;
        }
    }

    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        sf_warn_of_damage(consumer);
        if (sf_consumer_refresh(consumer))
            sf_warn_of_start(consumer);
    }
    sf_peers_update(&stream->peers);
    if (stream->ready)
        sf_admission_update(stream);
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers)
        sf_batch_planner_run(consumer);
    if (stream->ready)
        sf_readahead_run(stream);
    uint64_t peers_due_ms = sf_peers_flush(&stream->peers);
    if (peers_due_ms)
        sf_stream_wake(stream, peers_due_ms);
    if (stream->straggler_wait.is_waiting)
        sf_stream_wake(stream, sf_straggler_wait_deadline_ms(&stream->straggler_wait));

    sf_metrics_update(stream);
    SF_LIST_EACH(sf_consumer, consumer, &stream->consumers) {
        sf_warn_of_conditions(consumer);
        sf_consumer_arm_doorbell(consumer);
    }
    /* Retire the stream now, before a client that has just heard of the failure reconnects. */
    if (stream->window_cache.retire_stream)
        sf_stream_retire(stream);
}
