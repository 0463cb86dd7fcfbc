#include "runtime/server/report/advice.h"

#include <inttypes.h>

enum {
    /* A batch counts as narrow if it comes from at most so many lanes, */
    NARROW_LANES = 4,
    /* and other settings could give it so many times more. */
    WORTHWHILE_FACTOR = 6,
};
#define MIN_ADVISED_PIECE_BYTES (64 * SF_KIB)

/* What other settings would come to. All members are 0 if memory was short for the trial. */
typedef struct {
    uint64_t busy_lanes;    /* that have a piece, in all sources with windows */
    uint64_t mixed_lanes;   /* that give samples at once, on average */
    uint64_t windows_bytes; /* that a machine wants for its share of those */
} outcome;

static uint64_t busy_lanes_of(const sf_order *order)
{
    return sf_min(order->lanes, order->pieces);
}

/* Groups of lanes start one round apart, and end so too. Where lanes have only one or two pieces,
 * that leaves about half of them idle on average. */
static uint64_t mixed_lanes_of(const sf_order *order)
{
    if (!sf_order_has_rounds(&order->settings) || order->settings.mode != SF_ORDER_PIECES)
        return busy_lanes_of(order);
    uint64_t last_start = (order->pieces - 1) / sf_order_group_lanes(order);
    return order->pieces * order->window_rounds / (last_start + order->window_rounds);
}

/* `lanes` is 0 to keep the stream's setting. */
static outcome try_settings(const sf_stream *stream, uint32_t lanes, uint64_t piece_bytes,
                            double lane_share)
{
    const sf_stream_spec *spec = &stream->open.stream;
    uint32_t source_lanes[SF_MAX_SOURCES];
    uint32_t all_lanes = lanes ? lanes : spec->order.lanes;
    sf_weights_assign_lanes(&spec->weights, all_lanes, sf_stream_has_rounds(stream), source_lanes);
    outcome sum = {0};
    for (uint32_t i = 0; i < stream->source_count; i++) {
        const sf_order *order = &stream->sources[i].order;
        sf_mix_source trial = stream->sources[i];
        if (trial.by_sample)
            continue;
        sf_order_settings settings = order->settings;
        /* A curriculum's dense steps have one more source, which gets all the lanes. */
        settings.lanes = i < spec->weights.sources ? source_lanes[i] : all_lanes;
        settings.auto_lanes = settings.auto_lanes && !lanes;
        settings.piece_bytes = piece_bytes;
        const sf_data_traits traits = {
            .has_lines = sf_shard_format(trial.dataset->shard_files)->is_delimited,
            .sample_bytes = sf_max(sf_mix_source_sample_bytes(&trial), 1),
            .has_large_samples = order->has_large_samples,
            .cannot_be_cut = sf_discovery_needs_whole_shards(&trial.dataset->discovery),
            .sources = spec->dataset_count,
            .footers = order->footers,
        };
        if (!sf_order_open(&trial.order, &settings, order->shard_bytes, order->shards, &traits))
            return (outcome){0};
        uint64_t busy = busy_lanes_of(&trial.order);
        uint64_t held = sf_max((uint64_t)(lane_share * (double)busy + 0.5), 1);
        sum.busy_lanes += busy;
        sum.mixed_lanes += mixed_lanes_of(&trial.order);
        sum.windows_bytes +=
            order->has_large_samples ? 0 : sf_source_wanted_bytes(&trial, held, SF_REACH_FAR);
        sf_order_close(&trial.order);
    }
    return sum;
}

static bool would_fit(const sf_stream *stream, const sf_memory_need *need, uint32_t lanes,
                      uint64_t piece_bytes)
{
    outcome tried = try_settings(stream, lanes, piece_bytes, need->lane_share);
    uint64_t batches_bytes = sf_min(need->batches_bytes, need->limit_bytes / 2);
    return tried.busy_lanes > 0 &&
           sf_budget_recommended_bytes(tried.windows_bytes, batches_bytes) <= need->limit_bytes;
}

/* This keeps as many lanes as it can. Pieces below the automatic size are the last resort, since
 * they cost many requests too. */
static sf_advice find_smaller_order(const sf_stream *stream, const sf_memory_need *need)
{
    const sf_order_settings *order = &stream->open.stream.order;
    sf_advice advice = {"piece_size=\"auto\""};
    if (order->piece_bytes && would_fit(stream, need, 0, 0))
        return advice;
    for (uint32_t lanes = order->lanes; lanes > 0; lanes /= 2) {
        snprintf(advice.text, sizeof advice.text, "lanes=%" PRIu32, lanes);
        if (would_fit(stream, need, lanes, order->piece_bytes))
            return advice;
        snprintf(advice.text, sizeof advice.text, "lanes=%" PRIu32 " with piece_size=\"auto\"",
                 lanes);
        if (order->piece_bytes && would_fit(stream, need, lanes, 0))
            return advice;
    }
    for (uint64_t bytes = SF_GIB; bytes >= MIN_ADVISED_PIECE_BYTES; bytes /= 2) {
        snprintf(advice.text, sizeof advice.text, "lanes=1 with piece_size=\"%" PRIu64 "KiB\"",
                 bytes / SF_KIB);
        if (bytes < need->limit_bytes && would_fit(stream, need, 1, bytes))
            return advice;
    }
    return (sf_advice){"fewer lanes and a smaller piece_size"};
}

sf_advice sf_advise_on_memory(const sf_stream *stream, const sf_memory_need *need)
{
    sf_advice advice;
    int used = snprintf(advice.text, sizeof advice.text,
                        "memory (%" PRIu64 " MiB) cannot hold a window of every lane, so samples "
                        "are fetched one by one. ",
                        need->limit_bytes / SF_MIB);
    char *rest = advice.text + used;
    size_t capacity = sizeof advice.text - (size_t)used;
    if (need->wanted_bytes <= sf_budget_attainable_bytes(&stream->budget))
        snprintf(rest, capacity,
                 "The order is the same; memory=\"%" PRIu64 "MiB\" would take far fewer requests",
                 need->wanted_bytes / SF_MIB + 1);
    else
        snprintf(rest, capacity,
                 "This machine has too little for them all; %.60s would fit and take far fewer "
                 "requests, but give another order",
                 find_smaller_order(stream, need).text);
    return advice;
}

static uint32_t share_of_lanes(uint64_t mixed_lanes, const sf_split *split)
{
    uint64_t lanes = (mixed_lanes + split->world_size - 1) / split->world_size;
    return (uint32_t)sf_min(lanes, split->batch_size);
}

uint32_t sf_lanes_per_rank(const sf_stream *stream, const sf_split *split)
{
    uint64_t lanes = 0;
    for (uint32_t i = 0; i < stream->source_count; i++)
        lanes += stream->sources[i].by_sample ? 0 : mixed_lanes_of(&stream->sources[i].order);
    /* Single samples are mixed fully, as if each had a lane. */
    return lanes ? share_of_lanes(lanes, split) : split->batch_size;
}

sf_full_mix sf_find_full_mix(const sf_stream *stream, const sf_split *split, uint32_t machines)
{
    const sf_order_settings *order = &stream->open.stream.order;
    sf_full_mix best = {stream->source_count == 1 ? stream->sources->order.lanes : order->lanes,
                        sf_lanes_per_rank(stream, split), 0};
    /* The last quarter is not worth twice the memory. */
    uint32_t enough = split->batch_size - split->batch_size / 4;
    for (uint32_t lanes = 2 * best.lanes; lanes <= SF_MAX_LANES && best.lanes_per_rank < enough;
         lanes *= 2) {
        outcome tried = try_settings(stream, lanes, order->piece_bytes, 1.0 / machines);
        uint32_t per_rank = share_of_lanes(tried.mixed_lanes, split);
        /* A mix's sources round their lanes up, and may then have more than a stream can. */
        if (per_rank > best.lanes_per_rank && tried.busy_lanes <= SF_MAX_LANES)
            best =
                (sf_full_mix){lanes, per_rank, sf_budget_recommended_bytes(tried.windows_bytes, 0)};
    }
    return best;
}

bool sf_advise_on_mixing(const sf_stream *stream, const sf_split *split, uint32_t machines,
                         sf_advice *advice)
{
    uint32_t lanes = sf_lanes_per_rank(stream, split);
    if (!sf_stream_has_rounds(stream) || !stream->open.stream.order.auto_lanes ||
        split->world_size == 1 || lanes > NARROW_LANES ||
        split->batch_size < WORTHWHILE_FACTOR * lanes)
        return false;
    sf_full_mix full = sf_find_full_mix(stream, split, machines ? machines : split->world_size);
    snprintf(
        advice->text, sizeof advice->text,
        "each rank's batch of %" PRIu32 " comes from only %" PRIu32
        " of the lanes. If the shards are sorted, as by class, that hurts BatchNorm "
        "and mixup; lanes=%" PRIu32 " gives %" PRIu32 ", and takes about %" PRIu64
        " MiB of memory %s. With shuffled shards it does no harm; set lanes to any number to end "
        "this warning",
        split->batch_size, lanes, full.lanes, full.lanes_per_rank, full.memory_bytes / SF_MIB + 1,
        machines ? "a machine" : "a rank");
    return full.lanes_per_rank >= WORTHWHILE_FACTOR * lanes;
}
