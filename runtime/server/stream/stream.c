#include "runtime/server/stream/stream.h"

#include "io/base/log.h"
#include "sampler/permutation.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    LINGER_MS = 3000, /* on a small dataset, one rank can be done before the next has started */
    MAX_UNBUFFERED_WINDOWS = 4096,
};

void sf_stream_wake(sf_stream *stream, uint64_t due_ms)
{
    if (!sf_timer_running(&stream->pump_timer) || due_ms < stream->pump_timer.due_ms)
        sf_timer_start(stream->reactor, &stream->pump_timer, due_ms);
}

static void add_fingerprints(sf_dataset_identity *identity, const sf_dataset *dataset)
{
    const sf_discovery *discovery = &dataset->discovery;
    for (uint32_t i = 0; i < discovery->fingerprint_count; i++) {
        sf_shard_fingerprint own = discovery->fingerprints[i];
        own.shard += dataset->spec->first_shard;
        if (identity->fingerprint_count < SF_MAX_STATE_FINGERPRINTS)
            identity->fingerprints[identity->fingerprint_count++] = own;
    }
}

static sf_dataset_identity identity_of(const sf_stream *stream)
{
    sf_dataset_identity identity = {0};
    uint64_t number = 0;
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++) {
        const sf_discovery *discovery = &stream->datasets[i].discovery;
        identity.total_bytes += discovery->total_bytes;
        add_fingerprints(&identity, &stream->datasets[i]);
        for (const sf_shard *shard = discovery->shard_files;
             shard < discovery->shard_files + discovery->shards; shard++) {
            identity.sizes_hash = sf_key_fold(identity.sizes_hash, shard->bytes);
            uint64_t own = sf_key_fold(sf_key_fold(++number, shard->bytes), shard->version);
            identity.versions_hash += own;
            identity.weighted_versions_hash += own * number;
        }
    }
    for (uint32_t i = 0; i < stream->source_count; i++) {
        const sf_mix_source *source = &stream->sources[i];
        identity.piece_bytes = sf_max(identity.piece_bytes, source->order.piece_bytes);
        identity.lanes += source->by_sample ? 0 : source->order.lanes;
    }
    return identity;
}

/* The client has weighted a curriculum's bands by all their ids, since it cannot tell which of
 * those the filter keeps. */
static int weigh_kept_ids(sf_stream *stream, sf_weights *weights, sf_failure *failure)
{
    const sf_weights *given = &stream->open.stream.weights;
    size_t bytes = (size_t)weights->phases * weights->sources * sizeof *weights->weights;
    if (!(stream->kept_weights = malloc(bytes)))
        return sf_fail_memory(failure);
    weights->weights = memcpy(stream->kept_weights, weights->weights, bytes);
    for (size_t phase = 0; phase < given->phases; phase++) {
        double kept[SF_MAX_SOURCES];
        bool admits_any = false;
        for (uint32_t i = 0; i < given->sources; i++) {
            const sf_mix_source *band = &stream->sources[i];
            bool counts = given->weights[phase * given->sources + i] > 0 && !band->is_empty_band;
            kept[i] = counts ? (double)band->order.pieces : 0;
            admits_any |= counts;
        }
        if (!admits_any)
            return sf_fail(
                failure, SF_CAUSE_SETTING,
                "the filters keep no sample that the schedule admits from sample %" PRIu64 " on",
                given->starts[phase]);
        uint64_t *row = stream->kept_weights + phase * weights->sources;
        if (*row > 0) /* In a dense step, no band has any weight. */
            sf_weights_round(kept, given->sources, row);
    }
    return 0;
}

/* A curriculum's dense steps take from its last source. If there are none, that source goes. */
static int open_schedule(sf_stream *stream, sf_failure *failure)
{
    sf_weights weights = stream->open.stream.weights;
    sf_mix_source *last = &stream->sources[stream->source_count - 1];
    if (sf_mix_source_follows_bands(last) && last->selection.bands) {
        weights.sources++;
        weights.weights = last->selection.weights;
    } else if (sf_mix_source_follows_bands(last)) {
        sf_mix_source_close(last);
        stream->source_count--;
    }
    if (sf_stream_has_bands(&stream->open.stream) && stream->datasets->filter &&
        weigh_kept_ids(stream, &weights, failure) < 0)
        return failure->cause;
    return sf_schedule_open(&stream->schedule, &weights) ? 0 : sf_fail_memory(failure);
}

void sf_stream_prepare(sf_stream *stream)
{
    bool pending = false;
    for (uint32_t i = 0; i < stream->source_count; i++) {
        sf_failure failure;
        int rc = sf_dataset_discover(stream->sources[i].dataset, &failure);
        if (rc == 0)
            rc = sf_discovery_fingerprints(&stream->sources[i].dataset->discovery, &failure);
        if (rc == 0)
            rc = sf_mix_source_prepare(&stream->sources[i], &failure);
        if (rc < 0) {
            stream->failure = failure;
            sf_log("stream %" PRIu32 " fails: %s", stream->id, failure.text);
            return;
        }
        pending |= rc == SF_PENDING;
    }
    if (pending)
        return;
    stream->ready = open_schedule(stream, &stream->failure) == 0;
    if (!stream->ready)
        return;
    stream->identity = identity_of(stream);
    if (sf_stream_has_rounds(stream))
        sf_peers_join(&stream->peers, stream->channel, stream->sources, stream->source_count,
                      &stream->window_cache, &stream->ownership);
    sf_log("stream %" PRIu32 " is ready: %" PRIu64 " bytes", stream->id,
           stream->identity.total_bytes);
}

static int count_pass(sf_mix_source *source, uint64_t *samples, sf_failure *failure)
{
    *samples = source->selection.bands ? sf_mix_source_pass_samples(source)
                                       : sf_piece_counts_pass_samples(&source->counts);
    int rc = *samples ? 0 : sf_dataset_count(source->dataset, samples, failure);
    bool keeps_nothing = rc == 0 && *samples == 0 && source->dataset->filter;
    return keeps_nothing ? sf_mix_source_fail_all_skipped(source, failure) : rc;
}

int sf_stream_count(sf_stream *stream, uint64_t *samples, sf_failure *failure)
{
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    *samples = epoch_size ? epoch_size : stream->sources->order.pieces;
    if (stream->open.stream.order.buckets && !epoch_size)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "with buckets, an epoch's steps are not known before its end");
    if (stream->open.stream.order.buckets || stream->open.stream.order.token_length)
        return 0; /* An index would not help a seek. */
    if (!epoch_size)
        return stream->sources->by_sample ? 0 : count_pass(stream->sources, samples, failure);
    int rc = 0;
    for (uint32_t i = 0; i < stream->source_count && rc >= 0; i++) {
        sf_dataset *dataset = stream->sources[i].dataset;
        bool needs_index = !sf_piece_counts_know_all(&stream->sources[i].counts) &&
                           sf_dataset_can_be_indexed(dataset);
        int own = needs_index ? sf_dataset_index(dataset, "", failure) : 0;
        rc = own ? own : rc;
    }
    return rc;
}

sf_traffic sf_stream_traffic(const sf_stream *stream)
{
    sf_traffic sum = {0};
    for (uint32_t i = 0; i < 2 * stream->open.stream.dataset_count; i++) {
        const sf_dataset *dataset = &stream->datasets[i / 2];
        const sf_traffic *own = i % 2 ? &dataset->anonymous.traffic : &dataset->tenant.traffic;
        sum.requests += own->requests;
        sum.retries += own->retries;
        sum.throttled += own->throttled;
        sum.bytes += own->bytes;
        sum.direct_bytes += own->direct_bytes;
        sum.cached_bytes += own->cached_bytes;
    }
    return sum;
}

void sf_stream_retire(sf_stream *stream)
{
    if (sf_link_listed(&stream->link))
        sf_log("stream %" PRIu32 " is retired after a failure", stream->id);
    sf_link_remove(&stream->link);
    for (uint32_t i = 0; i < stream->open.stream.dataset_count; i++)
        sf_discovery_distrust_cache(&stream->datasets[i].discovery);
}

bool sf_stream_keeps_unreferenced(const sf_stream *stream)
{
    /* The arena does not bound the number of windows that have no bytes. */
    if (!stream->ownership.all_buffered && stream->window_cache.windows > MAX_UNBUFFERED_WINDOWS)
        return false;
    double dataset_bytes = 0;
    for (uint32_t i = 0; i < stream->source_count; i++)
        dataset_bytes += 1.25 * (double)stream->sources[i].estimated_bytes;
    return sf_straggler_wait_expects_more(&stream->straggler_wait) ||
           dataset_bytes <= (double)stream->budget.window_bytes;
}

static void on_pump_due(sf_timer *timer)
{
    sf_stream *stream = SF_CONTAINER(timer, sf_stream, pump_timer);
    stream->pump(stream);
}

static void wake(void *stream)
{
    sf_stream_wake(stream, 0);
}

static void add_source(sf_stream *stream, const sf_mix_source_spec *own)
{
    const sf_stream_spec *spec = &stream->open.stream;
    uint32_t number = stream->source_count++;
    stream->sources[number] = (sf_mix_source){
        .stream = spec,
        .spec = own,
        .dataset = &stream->datasets[own->dataset],
        .number = number,
        .by_sample = sf_mix_source_is_by_sample(spec, own) || own == &stream->dense_spec,
        .storage_window_bytes =
            sf_min(stream->budget.max_bytes / 8, 32 * SF_MIB) / spec->weights.sources,
    };
}

static int start(sf_stream *stream, const sf_open_request *open, sf_pool *pool, sf_failure *failure)
{
    const sf_stream_spec *spec = &stream->open.stream;
    int rc = sf_open_request_encode(&stream->open, &open->feed, &open->stream, failure);
    if (rc < 0)
        return rc;
    stream->window_cache.waker = (sf_waker){wake, stream};
    stream->datasets = calloc(spec->dataset_count, sizeof *stream->datasets);
    stream->sources = calloc(spec->weights.sources + 1, sizeof *stream->sources);
    bool opened =
        sf_sharers_init(&stream->sharers, &stream->open) && stream->datasets && stream->sources;
    const sf_tenant tenant = {.pool = pool,
                              .max_requests = stream->max_requests,
                              .knows_hosts = open->feed.was_served,
                              .damages = spec->skips_damage ? &stream->damages : NULL};
    for (uint32_t i = 0; opened && i < spec->dataset_count; i++)
        opened = sf_dataset_open(&stream->datasets[i], spec, i, tenant, stream->window_cache.waker);
    if (!opened)
        return sf_fail_memory(failure);

    sf_budget_init(&stream->budget, spec->memory_bytes, open->feed.address_bytes);
    for (uint32_t i = 0; i < spec->weights.sources; i++)
        add_source(stream, &spec->sources[i]);
    if (sf_stream_has_bands(spec) && sf_order_has_rounds(&spec->order)) {
        stream->dense_spec =
            (sf_mix_source_spec){.lanes = spec->order.lanes,
                                 .seed = sf_source_seed(spec->order.seed, spec->weights.sources)};
        add_source(stream, &stream->dense_spec);
    }
    sf_stream_wake(stream, 0);
    return sf_arena_open(stream->budget.space_bytes, &stream->window_cache.arena, failure);
}

int sf_stream_open(const sf_open_request *open, sf_reactor *reactor, sf_pool *pool,
                   void (*pump)(sf_stream *stream), sf_stream **out, sf_failure *failure)
{
    sf_stream *stream = calloc(1, sizeof *stream);
    if (!stream)
        return sf_fail_memory(failure);
    stream->holders = 1;
    stream->reactor = reactor;
    stream->max_requests = open->feed.max_requests;
    stream->pump = pump;
    stream->ownership.request_cost_bytes = SF_REQUEST_COST_BYTES;
    stream->pump_timer.fire = on_pump_due;
    sf_list_init(&stream->consumers);
    sf_window_cache_init(&stream->window_cache);
    int rc = start(stream, open, pool, failure);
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
    if (!stream || --stream->holders > 0)
        return;
    uint64_t linger_ms =
        sf_max(sf_straggler_wait_expects_more(&stream->straggler_wait) ? LINGER_MS : 0,
               stream->ready && sf_stream_keeps_unreferenced(stream) ? stream->keep_ms : 0);
    if (stream->ready && sf_link_listed(&stream->link) && linger_ms) {
        stream->linger_timer.fire = on_lingered;
        sf_timer_start(stream->reactor, &stream->linger_timer, sf_now_ms() + linger_ms);
    } else {
        sf_stream_close(stream);
    }
}

static void log_close(const sf_stream *stream)
{
    sf_traffic traffic = sf_stream_traffic(stream);
    sf_log("stream %" PRIu32 " closes: %" PRIu64 " bytes in %" PRIu64 " requests, %" PRIu64
           " retries, %" PRIu64 " throttled",
           stream->id, traffic.bytes, traffic.requests, traffic.retries, traffic.throttled);
}

void sf_stream_close(sf_stream *stream)
{
    if (stream->id) /* a stream that failed to open has no id, and may have no datasets */
        log_close(stream);
    sf_link_remove(&stream->link);
    sf_channel_close(stream->channel);
    sf_peers_close(&stream->peers);
    sf_timer_stop(&stream->linger_timer);
    sf_timer_stop(&stream->pump_timer);
    sf_window_cache_drop_unreferenced(&stream->window_cache);
    sf_arena_close(stream->window_cache.arena);
    sf_budget_close(&stream->budget);
    /* A source's probes may still be reading its dataset's shards. */
    for (uint32_t i = 0; i < stream->source_count; i++)
        sf_mix_source_close(&stream->sources[i]);
    for (uint32_t i = 0; stream->datasets && i < stream->open.stream.dataset_count; i++)
        sf_dataset_close(&stream->datasets[i]);
    sf_schedule_close(&stream->schedule);
    free(stream->kept_weights);
    sf_strings_free(&stream->damages);
    free(stream->sources);
    free(stream->datasets);
    sf_sharers_free(&stream->sharers);
    sf_open_request_free(&stream->open);
    free(stream);
}
