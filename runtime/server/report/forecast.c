#include "runtime/server/report/forecast.h"

#include <stdlib.h>

static void count_samples(const sf_stream *stream, sf_forecast *forecast)
{
    const sf_dataset *dataset = stream->datasets;
    uint64_t stored = dataset->index_reader ? sf_index_reader_samples(dataset->index_reader)
                                            : dataset->given.stated_samples;
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    forecast->estimated = !epoch_size && (!stored || *dataset->spec->requirement);
    if (!stored)
        stored = sf_max(
            stream->sources->estimated_bytes / sf_mix_source_sample_bytes(stream->sources), 1);
    forecast->samples = epoch_size ? epoch_size : stored;
    forecast->epoch_bytes =
        (double)dataset->discovery.total_bytes * (double)forecast->samples / (double)stored;
    forecast->steps = sf_split_steps(&stream->open.feed.split, forecast->samples);
}

/* A machine reads the windows of the lanes that it owns, and single samples of the others. */
static sf_machine_traffic traffic_of(const sf_mix_source *source, const sf_split *splits,
                                     uint32_t ranks, const sf_forecast *forecast)
{
    const sf_order *order = &source->order;
    double single_share = source->by_sample ? (double)ranks / splits->world_size : 0;
    sf_machine_traffic traffic = {0};
    uint32_t lanes = (uint32_t)sf_min(order->lanes, order->pieces);
    for (uint32_t lane = 0; !source->by_sample && lane < lanes; lane++) {
        bool owned = sf_lane_is_owned(source, splits, ranks, lane);
        traffic.lanes += owned;
        for (uint32_t i = 0; !owned && i < ranks; i++)
            single_share += sf_split_share(&splits[i], lane, order->lanes, 0) / lanes;
    }
    traffic.bytes = single_share * forecast->epoch_bytes;
    traffic.requests = single_share * (double)forecast->samples;
    if (traffic.lanes == 0)
        return traffic;

    uint64_t window_bytes = sf_max(sf_mix_source_mean_bytes(source), 1);
    double stored_share = (double)order->total_bytes / (double)source->estimated_bytes;
    double windows =
        forecast->epoch_bytes / stored_share * traffic.lanes / lanes / (double)window_bytes;
    /* A scan reads past a window's end. In a compressed shard those bytes are not fetched again. */
    bool overlaps = !sf_piece_counts_know_spans(&source->counts) &&
                    source->estimated_bytes == order->total_bytes;
    uint64_t overlap = overlaps ? sf_mix_source_overlap_bytes(source, window_bytes) : 0;
    traffic.bytes += windows * (double)(window_bytes + overlap) * stored_share;
    traffic.requests +=
        windows * (double)sf_load_part_count(window_bytes, sf_mix_source_request_bytes(source));
    return traffic;
}

bool sf_forecast_make(const sf_stream *stream, uint32_t machines, uint32_t ranks,
                      sf_forecast *forecast)
{
    const sf_mix_source *source = stream->sources;
    const sf_feed_spec *feed = &stream->open.feed;
    sf_split *splits = calloc(ranks, sizeof *splits);
    if (!splits)
        return false;
    *forecast = (sf_forecast){0};
    count_samples(stream, forecast);
    for (uint32_t machine = 0; machine < machines; machine++) {
        for (uint32_t i = 0; i < ranks; i++) {
            splits[i] = feed->split;
            splits[i].rank = machine * ranks + i;
        }
        sf_machine_traffic traffic = traffic_of(source, splits, ranks, forecast);
        forecast->all_bytes += traffic.bytes;
        if (traffic.bytes > forecast->busiest.bytes)
            forecast->busiest = traffic;
    }
    free(splits);

    uint32_t lanes = forecast->busiest.lanes;
    uint64_t batch_bytes = feed->split.batch_size * sf_mix_source_sample_bytes(source);
    forecast->memory_bytes =
        sf_budget_recommended_bytes(sf_source_wanted_bytes(source, lanes),
                                    ranks * sf_budget_queue_bytes(feed->held_batches, batch_bytes));
    return true;
}
