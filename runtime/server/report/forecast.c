#include "runtime/server/report/forecast.h"

#include "io/cloud/sealed_targets.h"
#include "runtime/server/lanes/fetch_choice.h"

#include <math.h>
#include <stdlib.h>

static void count_samples(const sf_stream *stream, sf_forecast *forecast)
{
    const sf_dataset *dataset = stream->datasets;
    uint64_t stored = dataset->index_reader ? sf_index_reader_samples(dataset->index_reader)
                                            : dataset->given.stated_samples;
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    forecast->estimated =
        !epoch_size && (!stored || *dataset->spec->requirement || dataset->filter);
    if (sf_mix_source_is_parquet(stream->sources))
        stored = (uint64_t)(0.5 + (double)dataset->discovery.total_bytes *
                                      stream->sources->parquet.per_byte.rows);
    if (!stored)
        stored = sf_max(
            stream->sources->estimated_bytes / sf_mix_source_sample_bytes(stream->sources), 1);
    forecast->samples = epoch_size ? epoch_size : stored;
    forecast->epoch_bytes =
        (double)dataset->discovery.total_bytes * (double)forecast->samples / (double)stored;
    forecast->steps = sf_split_steps(&stream->open.feed.split, forecast->samples);
}

/* How a machine reads an epoch. The shares are of the epoch's samples. */
typedef struct {
    uint32_t lanes; /* that it holds in memory */
    double scanned; /* in windows that it reads to count them */
    double whole;   /* in windows that it reads with their tables at hand */
    double single;  /* one by one */
    double hopped;  /* whose headers it reads to count them, and nothing else */
} reading;

/* A machine reads the windows of the lanes that it owns, and single samples of the others. */
static reading reading_in_order_1(const sf_mix_source *source, const sf_split *splits,
                                  uint32_t ranks)
{
    const sf_order *order = &source->order;
    if (source->by_sample)
        return (reading){.single = (double)ranks / splits->world_size};
    reading plan = {0};
    uint32_t lanes = (uint32_t)sf_min(order->lanes, order->pieces);
    for (uint32_t lane = 0; lane < lanes; lane++) {
        bool owned = sf_lane_is_owned(source, splits, ranks, lane);
        plan.lanes += owned;
        for (uint32_t i = 0; !owned && i < ranks; i++)
            plan.single += sf_split_share(&splits[i], lane, order->lanes, 0) / lanes;
    }
    *(sf_piece_counts_know_spans(&source->counts) ? &plan.whole : &plan.scanned) =
        (double)plan.lanes / lanes;
    return plan;
}

/* The lanes that have pieces lie side by side, and a machine takes one stretch of them. This takes
 * all pieces to have equally many samples; otherwise the stretch moves a little in each round. */
static reading reading_in_order_2(const sf_mix_source *source, uint32_t machine, uint32_t machines,
                                  bool has_exchange)
{
    const sf_order *order = &source->order;
    uint32_t lanes = (uint32_t)sf_min(order->lanes, order->pieces);
    bool must_count = !sf_piece_counts_know_all(&source->counts);
    bool counts_all = must_count && !has_exchange;
    if (order->has_large_samples)
        return (reading){.single = 1.0 / machines,
                         .hopped = counts_all ? 1 : (double)must_count / machines};
    if (counts_all)
        return (reading){.lanes = lanes, .scanned = 1};

    double bytes = (double)sf_mix_source_mean_bytes(source);
    double sample_bytes = (double)sf_max(sf_mix_source_sample_bytes(source), 1);
    /* The stretch, in units of which a lane has `machines`. */
    uint64_t from = (uint64_t)machine * lanes;
    uint64_t to = from + lanes;
    reading plan = {0};
    for (uint64_t start = from - from % machines; start < to; start += machines) {
        double share = (double)(sf_min(to, start + machines) - sf_max(from, start)) / machines;
        uint64_t middle = start + machines / 2;
        plan.lanes++;
        if (must_count && middle >= from && middle < to)
            plan.scanned += 1.0 / lanes;
        else if (source->estimated_bytes != order->total_bytes ||
                 sf_whole_is_cheaper(bytes, share * bytes / sample_bytes, sample_bytes,
                                     SF_REQUEST_COST_BYTES))
            plan.whole += 1.0 / lanes;
        else
            plan.single += share / lanes;
    }
    return plan;
}

static sf_machine_traffic traffic_of(const sf_mix_source *source, reading plan,
                                     const sf_forecast *forecast)
{
    const sf_order *order = &source->order;
    sf_machine_traffic traffic = {plan.lanes, plan.single * forecast->epoch_bytes,
                                  (plan.single + plan.hopped) * (double)forecast->samples};
    if (plan.lanes == 0)
        return traffic;

    uint64_t window_bytes = sf_max(sf_mix_source_mean_bytes(source), 1);
    double stored_share = (double)order->total_bytes / (double)source->estimated_bytes;
    double windows = forecast->epoch_bytes / stored_share / (double)window_bytes;
    /* A scan reads past a window's end. In a compressed shard those bytes are not fetched again. */
    uint64_t overlap = source->estimated_bytes == order->total_bytes
                           ? sf_mix_source_overlap_bytes(source, window_bytes)
                           : 0;
    traffic.bytes += (plan.scanned + plan.whole) * forecast->epoch_bytes +
                     plan.scanned * windows * (double)overlap;
    traffic.requests +=
        (plan.scanned + plan.whole) * windows *
        (double)sf_load_part_count(window_bytes, sf_mix_source_request_bytes(source));
    return traffic;
}

/* Each machine reads every footer, and all windows of the lanes that it takes anything from.
 * Without an exchange it also reads what the counts of the other windows depend on. */
static sf_machine_traffic traffic_of_parquet(const sf_mix_source *source, reading plan,
                                             bool has_exchange, const sf_forecast *forecast)
{
    const sf_order *order = &source->order;
    const sf_dataset *dataset = source->dataset;
    const sf_parquet_windows *parquet = &source->parquet;
    double total_bytes = (double)dataset->discovery.total_bytes;
    double window_bytes = (double)sf_max(source->by_sample ? 0 : sf_mix_source_mean_bytes(source),
                                         sf_max(parquet->unit_bytes, 1));
    /* These are bytes of the files, with all their columns. A single row takes its whole run. */
    double loaded = plan.single * (double)forecast->samples * window_bytes;
    double filtered = 0;
    if (!source->by_sample) {
        uint32_t lanes = (uint32_t)sf_min(order->lanes, order->pieces);
        if (!has_exchange && dataset->tenant.damages)
            plan.lanes = lanes;
        loaded = forecast->epoch_bytes * plan.lanes / lanes;
        if (dataset->filter)
            filtered = has_exchange ? loaded : forecast->epoch_bytes;
    }
    /* A range goes on across row groups, but not across windows. */
    double windows = parquet->per_byte.joins > 0 ? loaded / window_bytes : 0;
    double ranges = loaded * parquet->per_byte.ranges + windows;
    return (sf_machine_traffic){
        .lanes = plan.lanes,
        .bytes = loaded * parquet->per_byte.kept_bytes + filtered * parquet->per_byte.filter_bytes +
                 total_bytes * parquet->per_byte.other_bytes,
        .requests = ranges + filtered / window_bytes + dataset->spec->shards,
    };
}

/* A machine resolves the shards that it reads to open the stream, and then each one that a request
 * meets first. With an exchange, only one machine does the latter for a shard. */
static double count_resolves(const sf_stream *stream, uint32_t machines, bool has_exchange,
                             const sf_forecast *forecast)
{
    const sf_mix_source *source = stream->sources;
    const sf_dataset *dataset = source->dataset;
    double opened = 0;
    double others = 0;
    for (uint32_t i = 0; i < dataset->spec->shards; i++) {
        const sf_shard *shard = &dataset->shard_files[i];
        if (sf_shard_is_on_hub(shard))
            *(shard->redirect.url || shard->server.is_not_redirected ? &opened : &others) += 1;
    }
    /* The requests fall on the shards at random, but every machine reads all of Parquet's footers.
     */
    double visits = sf_mix_source_is_parquet(source)
                        ? INFINITY
                        : forecast->busiest.requests / dataset->spec->shards;
    double own = others * (1 - exp(-visits));
    bool shares = has_exchange && sf_stream_has_rounds(stream) &&
                  dataset->spec->shards <= SF_MAX_SHARED_TARGETS;
    return machines * opened + (shares ? fmin(others, machines * own) : machines * own);
}

bool sf_forecast_make(const sf_stream *stream, uint32_t machines, uint32_t ranks, bool has_exchange,
                      sf_forecast *forecast)
{
    const sf_mix_source *source = stream->sources;
    const sf_feed_spec *feed = &stream->open.feed;
    sf_split *splits = calloc(ranks, sizeof *splits);
    if (!splits)
        return false;
    *forecast = (sf_forecast){0};
    count_samples(stream, forecast);
    bool is_parquet = sf_mix_source_is_parquet(source);
    for (uint32_t machine = 0; machine < machines; machine++) {
        for (uint32_t i = 0; i < ranks; i++) {
            splits[i] = feed->split;
            splits[i].rank = machine * ranks + i;
        }
        reading plan = sf_stream_has_rounds(stream) ? reading_in_order_2(source, machine, machines,
                                                                         has_exchange || is_parquet)
                                                    : reading_in_order_1(source, splits, ranks);
        sf_machine_traffic traffic = is_parquet
                                         ? traffic_of_parquet(source, plan, has_exchange, forecast)
                                         : traffic_of(source, plan, forecast);
        forecast->all_bytes += traffic.bytes;
        if (traffic.bytes > forecast->busiest.bytes)
            forecast->busiest = traffic;
    }
    free(splits);
    forecast->resolves = count_resolves(stream, machines, has_exchange, forecast);

    sf_mix_source busiest = *source;
    busiest.owned_lanes = forecast->busiest.lanes;
    uint64_t batch_bytes = feed->split.batch_size * sf_mix_source_sample_bytes(source);
    if (is_parquet) {
        batch_bytes = (uint64_t)((double)batch_bytes * source->parquet.expansion);
        forecast->epoch_bytes *= source->parquet.per_byte.kept_bytes;
    }
    forecast->batches_bytes = ranks * sf_budget_queue_bytes(feed->held_batches, batch_bytes);
    forecast->memory_bytes = sf_budget_recommended_bytes(
        sf_owned_lanes_wanted_bytes(&busiest, 1, SF_REACH_FAR), forecast->batches_bytes);
    return true;
}
