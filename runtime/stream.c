#include "runtime/stream.h"

#include "runtime/feed.h"
#include "runtime/readahead.h"
#include "sampler/permutation.h"

#include <stdlib.h>

void sf_stream_wake(sf_stream *stream, uint64_t due_ms)
{
    if (!sf_timer_running(&stream->pump_timer) || due_ms < stream->pump_timer.due_ms)
        sf_timer_start(stream->reactor, &stream->pump_timer, due_ms);
}

static void agree_on_requests(sf_stream *stream)
{
    uint64_t lowest = UINT32_MAX;
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds)
        lowest = sf_min(lowest, feed->spec.max_requests);
    if (lowest != UINT32_MAX)
        stream->tenant.max_requests = (uint32_t)lowest;
    /* Scans without a buffer read into the heap, which `memory` does not cover. */
    stream->store.hop_bytes =
        sf_clamp(16 * SF_MIB / sf_readahead_max_loads(stream), 8 * SF_KIB, 256 * SF_KIB);
}

static void pump(sf_timer *timer)
{
    sf_stream *stream = SF_CONTAINER(timer, sf_stream, pump_timer);
    agree_on_requests(stream);
    if (stream->store.saw_failure || stream->failure.cause) {
        sf_link_remove(&stream->link); /* a new feed deserves a fresh look at the shards */
        if (stream->holders == 0) {
            sf_stream_close(stream);
            return;
        }
    }

    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds)
        sf_server_feed_refresh(feed);
    if (stream->ready)
        sf_budget_update(stream);
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds)
        sf_server_feed_plan(feed);
    if (stream->ready)
        sf_readahead_run(stream);
    SF_LIST_EACH(sf_server_feed, feed, &stream->feeds)
        sf_server_feed_report(feed);
}

static void on_store_changed(sf_store *store)
{
    sf_stream_wake(SF_CONTAINER(store, sf_stream, store), 0);
}

static sf_findings sum_up(const sf_survey *survey)
{
    sf_findings findings = {
        .total_bytes = survey->order->total_bytes,
        .piece_bytes = survey->order->piece_bytes,
    };
    for (uint32_t i = 0; i < survey->shards; i++) {
        const sf_source *source = &survey->sources[i];
        findings.sizes_hash = sf_key_fold(findings.sizes_hash, source->bytes);
        findings.edition =
            sf_key_fold(sf_key_fold(findings.edition, source->bytes), source->version);
    }
    return findings;
}

static void on_surveyed(sf_survey *survey, const sf_failure *failure)
{
    sf_stream *stream = SF_CONTAINER(survey, sf_stream, survey);
    if (failure) {
        stream->failure = *failure;
    } else {
        stream->ready = true;
        stream->findings = sum_up(survey);
        stream->store.seen_bytes = survey->sample_bytes;
        stream->store.seen_samples = 1;
    }
    sf_stream_wake(stream, 0);
}

static int start(sf_stream *stream, const sf_open *open, sf_failure *failure)
{
    const sf_stream_spec *spec = &stream->open.stream;
    int rc = sf_open_encode(&stream->open, &open->feed, &open->stream, failure);
    if (rc < 0)
        return rc;
    stream->sources = calloc(spec->shards, sizeof *stream->sources);
    if (!stream->sources)
        return sf_fail_memory(failure);
    for (uint32_t i = 0; i < spec->shards; i++)
        stream->sources[i] = (sf_source){.tenant = &stream->tenant, .location = spec->locations[i]};

    sf_budget_init(&stream->budget, spec->memory_bytes);
    rc = sf_arena_open(stream->budget.most_bytes, &stream->store.arena, failure);
    if (rc < 0)
        return rc;
    stream->store.sources = stream->sources;
    stream->store.order = &stream->order;
    stream->store.requirement = spec->requirement;
    stream->store.storage_window_bytes = sf_min(stream->budget.most_bytes / 8, 32 * SF_MIB);
    stream->store.changed = on_store_changed;
    stream->survey = (sf_survey){
        .sources = stream->sources,
        .shards = spec->shards,
        .settings = &spec->order,
        .order = &stream->order,
        .done = on_surveyed,
    };
    return sf_survey_start(&stream->survey, failure);
}

int sf_stream_open(const sf_open *open, sf_reactor *reactor, sf_pool *pool, sf_stream **out,
                   sf_failure *failure)
{
    sf_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return sf_fail_memory(failure);
    stream->holders = 1;
    stream->reactor = reactor;
    stream->tenant = (sf_tenant){
        .pool = pool,
        .access = &stream->open.stream.access,
        .max_requests = open->feed.max_requests,
    };
    stream->pump_timer.fire = pump;
    sf_list_init(&stream->feeds);
    sf_store_init(&stream->store);
    int rc = start(stream, open, failure);
    if (rc < 0) {
        sf_stream_release(stream);
        return rc;
    }
    *out = stream;
    return 0;
}

static void on_lingered(sf_timer *timer)
{
    sf_stream *stream = SF_CONTAINER(timer, sf_stream, linger_timer);
    if (stream->holders == 0)
        sf_stream_close(stream);
}

void sf_stream_release(sf_stream *stream)
{
    /* On a small dataset, one rank can be done before the next has started. */
    enum {
        LINGER_MS = 3000
    };
    if (!stream || --stream->holders > 0)
        return;
    if (stream->ready && sf_link_listed(&stream->link) && sf_budget_misses_peers(&stream->budget)) {
        stream->linger_timer.fire = on_lingered;
        sf_timer_start(stream->reactor, &stream->linger_timer, sf_now_ms() + LINGER_MS);
    } else {
        sf_stream_close(stream);
    }
}

void sf_stream_close(sf_stream *stream)
{
    sf_link_remove(&stream->link);
    sf_timer_stop(&stream->linger_timer);
    sf_timer_stop(&stream->pump_timer);
    sf_survey_stop(&stream->survey);
    sf_store_drop_orphans(&stream->store);
    sf_tenant_leave(&stream->tenant);
    sf_arena_close(stream->store.arena);
    sf_order_close(&stream->order);
    for (uint32_t i = 0; stream->sources && i < stream->open.stream.shards; i++)
        sf_source_clear(&stream->sources[i]);
    free(stream->sources);
    sf_open_free(&stream->open);
    free(stream);
}
