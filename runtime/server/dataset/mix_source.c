#include "runtime/server/dataset/mix_source.h"

#include "io/formats/fields.h"
#include "runtime/server/dataset/sample_ids.h"

#include <inttypes.h>
#include <stdlib.h>

/* All shards of a dataset have the same format. */
static const sf_format *format_of(const sf_mix_source *source)
{
    return sf_shard_format(source->dataset->shard_files);
}

static sf_order_settings settings_of(const sf_mix_source *source)
{
    sf_order_settings settings = source->stream->order;
    settings.seed = source->spec->seed;
    settings.lanes = source->spec->lanes;
    return settings;
}

/* A size that the decoded shard is very unlikely to exceed. */
static uint64_t upper_bound_bytes(const sf_shard *shard)
{
    uint64_t estimate = sf_shard_likely_bytes(shard);
    bool is_exact = estimate == sf_shard_decoded_bytes(shard) ||
                    (!shard->is_sniffed && estimate == shard->bytes);
    return is_exact ? estimate : sf_min(2 * estimate + 64 * SF_KIB, SF_UNSIZED);
}

static uint64_t add_up(const sf_dataset *dataset, uint64_t (*bytes_of)(const sf_shard *))
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < dataset->spec->shards; i++)
        total += bytes_of(&dataset->shard_files[i]);
    return total;
}

static int check_ids(const sf_mix_source *source, sf_failure *failure)
{
    const sf_dataset *dataset = source->dataset;
    uint64_t samples = sf_sample_ids_count(dataset);
    uint64_t expected = dataset->spec->expected_samples;
    if (samples == 0)
        return sf_discovery_fail_empty(&dataset->discovery, failure);
    if (expected && expected != samples)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "difficulty has %" PRIu64 " values, but the dataset has %" PRIu64 " samples",
                       expected, samples);
    for (uint64_t i = 0; source->spec->ids && i < source->spec->id_count; i++) {
        if (source->spec->ids[i] >= samples)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the id %" PRIu64 " is out of range: the dataset has %" PRIu64
                           " samples",
                           source->spec->ids[i], samples);
    }
    return 0;
}

int sf_mix_source_fail_all_skipped(const sf_mix_source *source, sf_failure *failure)
{
    const char *requirement = sf_requirement_text(sf_dataset_required(source->dataset));
    const char *of_what = source->spec->ids ? " of a subset" : "";
    const char *filters = sf_filter_text(source->dataset->filter);
    const sf_bucket_rule *buckets = sf_filter_buckets(source->dataset->filter);
    if (buckets)
        return sf_fail(failure, SF_CAUSE_DATA, "buckets: no sample%s has a usable '%.200s'",
                       *filters || *requirement ? " that is kept" : "", buckets->name);
    if (*filters)
        return sf_fail(failure, SF_CAUSE_DATA, "the filters %.300s%s keep no sample%s%s%s", filters,
                       strlen(filters) > 300 ? "..." : "", of_what,
                       *requirement ? " that has all of the required fields, " : "", requirement);
    if (!*requirement)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "no sample%s is clear of damage; see shardfeed verify", of_what);
    return sf_fail(failure, SF_CAUSE_DATA, "no sample%s has all of the required fields, %s",
                   of_what, requirement);
}

/* Leave out the ids that lack a field or fail the filter. Every table that is missing is asked for
 * in one pass. */
static int keep_ids(sf_mix_source *source, uint64_t *count, sf_failure *failure)
{
    sf_dataset *dataset = source->dataset;
    uint64_t kept;
    int rc = sf_sample_ids_count_kept(dataset, &kept, failure);
    source->skipped_ids = source->spec->ids || !dataset->index_reader
                              ? 0
                              : sf_index_reader_damaged_starts(dataset->index_reader);
    if (rc != 0 || kept == sf_sample_ids_count(dataset))
        return rc;
    if (!source->kept_ids && !(source->kept_ids = calloc(*count, sizeof *source->kept_ids)))
        return sf_fail_memory(failure);
    kept = 0;
    for (uint64_t i = 0; i < *count && rc >= 0; i++) {
        uint64_t id = source->spec->ids ? source->spec->ids[i] : i;
        bool is_kept;
        int found = sf_sample_ids_is_kept(dataset, id, &is_kept, failure);
        rc = found ? found : rc;
        if (found == 0 && is_kept)
            source->kept_ids[kept++] = id;
    }
    source->ids = source->kept_ids;
    source->skipped_ids += *count - kept;
    source->is_empty_band = kept == 0 && dataset->filter && sf_stream_has_bands(source->stream);
    *count = kept + source->is_empty_band; /* An order cannot be empty. */
    return rc == 0 && *count == 0 ? sf_mix_source_fail_all_skipped(source, failure) : rc;
}

static int prepare_samples(sf_mix_source *source, sf_failure *failure)
{
    source->ids = source->spec->ids;
    uint64_t count = source->ids ? source->spec->id_count : sf_sample_ids_count(source->dataset);
    int rc = keep_ids(source, &count, failure);
    if (rc != 0)
        return rc;
    sf_order_settings settings = settings_of(source);
    sf_order_open_samples(&source->order, &settings, count);
    source->seen_bytes = source->estimated_bytes = source->upper_bound_bytes =
        add_up(source->dataset, sf_shard_likely_bytes);
    source->seen_samples = sf_sample_ids_count(source->dataset);
    return 0;
}

/* Only the index tells how large the dataset is, and so whether a subset or a curriculum is dense.
 * If it is, this clears by_sample. */
static int select_if_dense(sf_mix_source *source, sf_failure *failure)
{
    static const uint64_t start = 0;
    static const uint64_t weight = SF_FULL_WEIGHT;
    const sf_stream_spec *stream = source->stream;
    bool is_subset = source->spec->ids && !sf_stream_has_bands(stream);
    if (!sf_order_has_rounds(&stream->order) || !(is_subset || sf_mix_source_follows_bands(source)))
        return 0;
    int rc = sf_selection_make(&source->selection, is_subset ? source->spec : stream->sources,
                               is_subset ? &(sf_weights){1, 1, &start, &weight} : &stream->weights,
                               source->dataset, failure);
    if (rc != 0 || !source->selection.bands)
        return rc;
    source->by_sample = false;
    return sf_mix_source_pass_samples(source) ? 0 : sf_mix_source_fail_all_skipped(source, failure);
}

static int prepare_ids(sf_mix_source *source, sf_failure *failure)
{
    int rc = sf_sample_ids_make(
        source->dataset, source->spec->ids ? "a subset or curriculum" : "reading single samples",
        failure);
    if (rc == 0)
        rc = check_ids(source, failure);
    if (rc == 0)
        rc = select_if_dense(source, failure);
    if (rc != 0 || !source->by_sample || sf_mix_source_follows_bands(source))
        return rc;
    return prepare_samples(source, failure);
}

static int measure_head(sf_dataset *dataset, uint64_t *sample_bytes, sf_failure *failure)
{
    if (dataset->index_reader && sf_index_reader_samples(dataset->index_reader) == 0)
        return sf_discovery_fail_empty(&dataset->discovery, failure);
    if (dataset->index_reader)
        return sf_index_reader_head(dataset->index_reader, sample_bytes, failure);
    int rc = sf_discovery_head(&dataset->discovery, failure);
    *sample_bytes = dataset->discovery.sample_bytes;
    return rc;
}

/* The probes run while the head is measured, so they seldom delay the start. */
static int find_traits(sf_mix_source *source, sf_data_traits *traits, sf_failure *failure)
{
    sf_dataset *dataset = source->dataset;
    const sf_order_settings *settings = &source->stream->order;
    *traits = (sf_data_traits){.sources = source->stream->dataset_count,
                               .has_lines = format_of(source)->is_delimited};
    if (sf_mix_source_is_parquet(source)) {
        int rc = sf_parquet_windows_probe(&source->parquet, traits, failure);
        source->seen_bytes = traits->sample_bytes;
        return rc;
    }
    int rc = measure_head(dataset, &traits->sample_bytes, failure);
    traits->cannot_be_cut = sf_discovery_needs_whole_shards(&dataset->discovery);
    source->seen_bytes = traits->sample_bytes;
    /* The head of JSON Lines is only as long as is cheap, so the order does not depend on it. */
    if (traits->has_lines)
        traits->sample_bytes = 1;
    traits->has_large_samples = traits->sample_bytes >= SF_LARGE_SAMPLE_BYTES;
    if (rc < 0 || !sf_order_has_rounds(settings) || settings->mode != SF_ORDER_PIECES ||
        settings->piece_bytes || traits->cannot_be_cut)
        return rc;
    sf_failure own;
    sf_size_probes *probes = &source->probes;
    int probed = sf_size_probes_run(probes, dataset, sf_probe_count(traits->sources), &own);
    if (rc != 0 || probed == SF_PENDING)
        return SF_PENDING;
    if (probed < 0) {
        *failure = own;
        return probed;
    }
    sf_traits_take_probes(traits, probes->results, probes->count);
    source->seen_bytes = sf_size_probes_mean_bytes(probes, source->seen_bytes);
    for (uint32_t i = 0; i < probes->count; i++)
        source->largest_bytes = sf_max(source->largest_bytes, probes->results[i].largest_bytes);
    return 0;
}

static int prepare_windows(sf_mix_source *source, sf_failure *failure)
{
    sf_dataset *dataset = source->dataset;
    uint32_t shards = dataset->spec->shards;
    sf_data_traits traits;
    int rc = find_traits(source, &traits, failure);
    if (rc != 0)
        return rc;
    source->seen_samples = 1;
    uint64_t *sizes = calloc(shards, sizeof *sizes);
    for (uint32_t i = 0; sizes && i < shards; i++)
        sizes[i] = dataset->shard_files[i].bytes;
    sf_order_settings settings = settings_of(source);
    if (settings.mode == SF_ORDER_PIECES && traits.cannot_be_cut)
        settings.mode = SF_ORDER_SHARDS;
    if (settings.mode != SF_ORDER_PIECES)
        sf_dataset_expect_whole_shards(dataset);
    source->estimated_bytes = add_up(dataset, sf_shard_likely_bytes);
    source->upper_bound_bytes = add_up(dataset, upper_bound_bytes);
    bool opened = sizes && sf_order_open(&source->order, &settings, sizes, shards, &traits);
    free(sizes);
    source->owned = opened ? calloc(2 * (size_t)source->order.lanes, sizeof(bool)) : NULL;
    if (!source->owned)
        return sf_fail_memory(failure);
    source->buffered = source->owned + source->order.lanes;
    return 0;
}

static int open_counts(sf_mix_source *source)
{
    const sf_order *order = &source->order;
    bool is_unshuffled = order->settings.mode == SF_ORDER_STORAGE;
    return sf_piece_counts_open(&source->counts, source->dataset, order,
                                is_unshuffled ? source->storage_window_bytes : order->window_bytes,
                                source->stream->weights.sources);
}

static int open_parquet(sf_mix_source *source, sf_failure *failure)
{
    source->parquet.dataset = source->dataset;
    source->parquet.counts = &source->counts;
    source->parquet.selection = &source->selection;
    return sf_dataset_open_parquet(source->dataset, source->stream->dataset_count, failure);
}

int sf_mix_source_prepare(sf_mix_source *source, sf_failure *failure)
{
    bool is_parquet = sf_mix_source_is_parquet(source);
    if (is_parquet && open_parquet(source, failure) < 0)
        return failure->cause;
    int checked = sf_dataset_check_filter(source->dataset, failure);
    if (checked != 0)
        return checked;
    if (source->by_sample) {
        int rc = source->order.lanes ? 0 : prepare_ids(source, failure);
        if (rc != 0 || source->by_sample)
            return rc;
    }
    /* The inspection runs while the first samples are measured, so it seldom delays the start. */
    int rc = source->order.lanes ? 0 : prepare_windows(source, failure);
    if (rc == 0)
        rc = open_counts(source);
    if (is_parquet) {
        source->counts.are_in_footers = sf_parquet_windows_count_themselves(&source->parquet);
        return rc;
    }
    int inspected = rc < 0 ? rc : sf_dataset_inspect(source->dataset, failure);
    if (inspected != 0 || rc != 0)
        return inspected ? inspected : rc;
    if (!sf_dataset_is_nested(source->dataset) || source->order.pieces == source->order.shards)
        return 0;
    /* A scan that enters such a shard in the middle could take inner headers for outer ones. */
    return sf_dataset_index(
        source->dataset,
        "with members that are tar files themselves, any order but shuffle=\"shards\"", failure);
}

void sf_mix_source_close(sf_mix_source *source)
{
    sf_parquet_windows_close(&source->parquet);
    sf_piece_counts_close(&source->counts);
    sf_size_probes_close(&source->probes);
    sf_order_close(&source->order);
    sf_selection_free(&source->selection);
    free(source->kept_ids);
    free(source->owned);
}

int sf_mix_source_locate(sf_mix_source *source, uint64_t epoch, const sf_pick *pick,
                         sf_sample_location *location, sf_failure *failure)
{
    uint64_t piece =
        sf_order_item(&source->order, epoch, pick->index * source->order.lanes + pick->turn);
    return sf_sample_ids_locate(source->dataset, source->ids ? source->ids[piece] : piece, location,
                                failure);
}

uint64_t sf_mix_source_pass_samples(const sf_mix_source *source)
{
    if (source->selection.bands)
        return source->selection.pass_samples[source->selection.band_count];
    const sf_dataset *dataset = source->dataset;
    uint64_t samples = sf_dataset_may_skip(dataset) ? 0 : sf_sample_ids_count(dataset);
    return samples ? samples : sf_piece_counts_pass_samples(&source->counts);
}

/* Add room for the samples that reach past a window's nominal end, by up to `overhang_bytes`. */
static uint64_t with_headroom(const sf_mix_source *source, uint64_t bytes, uint64_t overhang_bytes)
{
    return bytes + sf_max(bytes / 8, overhang_bytes) +
           UINT64_C(4) * format_of(source)->lookahead_bytes;
}

/* Pieces of nearly the same length get the same room, so each fits where another was. Otherwise
 * warm holes that are a little too small go unused, and nearly twice the memory is touched. */
static uint64_t piece_capacity(const sf_mix_source *source, uint64_t bytes)
{
    uint64_t longest = source->order.longest_piece_bytes;
    bytes = bytes >= longest - longest / 8 ? longest : bytes;
    return with_headroom(source, bytes, sf_min(source->largest_bytes, bytes / 2));
}

static sf_scan_plan whole_shard_rule(const sf_mix_source *source)
{
    if (source->order.settings.mode == SF_ORDER_STORAGE)
        return (sf_scan_plan){.min_bytes = source->storage_window_bytes, .min_samples = 1};
    bool has_rounds = sf_order_has_rounds(&source->order.settings);
    return (sf_scan_plan){.min_bytes = source->order.window_bytes,
                          .min_samples = has_rounds ? 1 : SF_WINDOW_SAMPLES};
}

/* A window of a whole shard in order 2 may be small beside its last sample. */
static uint64_t overhang_bytes(const sf_mix_source *source)
{
    return sf_order_has_rounds(&source->order.settings)
               ? sf_max(source->largest_bytes, 2 * sf_mix_source_sample_bytes(source))
               : 0;
}

static uint64_t window_bytes_by(const sf_mix_source *source, const sf_scan_plan *rule)
{
    return sf_max(rule->min_bytes, rule->min_samples * sf_mix_source_sample_bytes(source));
}

/* The overlap is fetched twice, but one that is too short costs a further request. */
uint64_t sf_mix_source_overlap_bytes(const sf_mix_source *source, uint64_t window_bytes)
{
    uint64_t sample = sf_mix_source_sample_bytes(source);
    uint64_t samples =
        source->order.settings.mode == SF_ORDER_PIECES ? format_of(source)->overlap_samples : 1;
    /* Lines differ widely in length, and a cut is likelier to fall in a long one. */
    uint64_t least = format_of(source)->is_delimited ? window_bytes / 256 : 0;
    return sf_clamp(samples * sample, least, window_bytes / 16) +
           sf_min(sample / 2, format_of(source)->lookahead_bytes);
}

sf_window_shape sf_mix_source_shape(const sf_mix_source *source, const sf_piece *piece,
                                    uint64_t offset)
{
    bool cut = source->order.settings.mode == SF_ORDER_PIECES;
    sf_scan_plan scan = cut ? (sf_scan_plan){.end = piece->end} : whole_shard_rule(source);
    if (!cut && sf_order_has_rounds(&source->order.settings))
        scan.min_bytes = sf_order_window_bytes(&source->order, piece->shard, offset);
    const sf_shard *shard = &source->dataset->shard_files[piece->shard];
    bool is_parquet = sf_mix_source_is_parquet(source);
    scan.shard_bytes = cut || is_parquet ? shard->bytes : sf_shard_decoded_bytes(shard);
    scan.adjacency = &source->dataset->adjacency;
    scan.shard = piece->shard;
    scan.selected = source->selection.bands;
    scan.start = piece->start + offset;
    scan.requirement = sf_dataset_required(source->dataset);
    scan.filter = source->dataset->filter;

    uint64_t bytes = cut ? piece->end - piece->start : window_bytes_by(source, &scan);
    if (is_parquet)
        return (sf_window_shape){scan, bytes, sf_mix_source_typical_bytes(source)};
    uint64_t end = cut ? shard->bytes : upper_bound_bytes(shard);
    uint64_t left = end > scan.start ? end - scan.start : SF_UNSIZED;
    return (sf_window_shape){
        .scan = scan,
        .bytes = sf_min(bytes + sf_mix_source_overlap_bytes(source, bytes), left),
        .capacity = cut ? piece_capacity(source, bytes)
                        : sf_min(with_headroom(source, bytes, overhang_bytes(source)), left),
    };
}

uint64_t sf_mix_source_room_bytes(const sf_mix_source *source, const sf_piece *piece,
                                  uint64_t offset)
{
    sf_window_shape shape = sf_mix_source_shape(source, piece, offset);
    return sf_mix_source_is_parquet(source)
               ? sf_parquet_windows_capacity(&source->parquet, &shape.scan, shape.capacity)
               : shape.capacity;
}

uint64_t sf_mix_source_typical_bytes(const sf_mix_source *source)
{
    const sf_order *order = &source->order;
    if (sf_mix_source_is_parquet(source))
        return sf_parquet_windows_typical_bytes(&source->parquet, sf_mix_source_mean_bytes(source));
    if (order->settings.mode == SF_ORDER_PIECES)
        return piece_capacity(source, order->total_bytes / order->pieces);
    sf_scan_plan rule = whole_shard_rule(source);
    return sf_min(with_headroom(source, window_bytes_by(source, &rule), overhang_bytes(source) / 2),
                  source->upper_bound_bytes / order->pieces);
}

/* With few lanes, it takes small requests to use all connections. With many, large requests save
 * round trips. */
uint64_t sf_mix_source_request_bytes(const sf_mix_source *source)
{
    uint64_t lanes = sf_min(source->order.lanes, source->order.pieces);
    return lanes >= source->dataset->tenant.max_requests ? 16 * SF_MIB : 4 * SF_MIB;
}

uint64_t sf_mix_source_mean_bytes(const sf_mix_source *source)
{
    const sf_order *order = &source->order;
    if (order->settings.mode == SF_ORDER_PIECES)
        return order->total_bytes / order->pieces;
    sf_scan_plan rule = whole_shard_rule(source);
    return sf_min(window_bytes_by(source, &rule), source->estimated_bytes / order->pieces);
}

int sf_mix_source_look_up(sf_mix_source *source, const sf_piece *piece, uint64_t offset,
                          sf_scan_result *result, uint64_t *origin, sf_failure *failure)
{
    sf_window_shape shape = sf_mix_source_shape(source, piece, offset);
    const sf_window_query query = {piece, &shape.scan};
    if (!sf_mix_source_is_parquet(source))
        return sf_piece_counts_look_up(&source->counts, &query, result, origin, failure);
    return origin ? SF_NEEDS_SCAN
                  : sf_parquet_windows_look_up(&source->parquet, &query, result, failure);
}

int sf_mix_source_add_scan(sf_mix_source *source, const sf_piece *piece, uint64_t offset,
                           const sf_scan_result *known, const sf_load_result *result,
                           sf_failure *failure)
{
    sf_window_shape shape = sf_mix_source_shape(source, piece, offset);
    const sf_window_query query = {piece, &shape.scan};
    if (sf_mix_source_is_parquet(source))
        return sf_parquet_windows_add_load(&source->parquet, &query, known, result, failure);
    return sf_piece_counts_add_scan(&source->counts, &query, &result->scan, result->is_damaged,
                                    failure);
}

bool sf_mix_source_export(sf_mix_source *source, sf_window_id id, sf_table_record *record,
                          sf_encoder *spans)
{
    sf_piece piece;
    uint64_t offset;
    if (!sf_piece_counts_locate(&source->counts, id, &piece, &offset))
        return false;
    sf_window_shape shape = sf_mix_source_shape(source, &piece, offset);
    return sf_piece_counts_export(&source->counts, &(sf_window_query){&piece, &shape.scan}, record,
                                  spans);
}

void sf_mix_source_record_scan(sf_mix_source *source, const sf_scan_result *table)
{
    source->seen_bytes += table->sample_bytes;
    source->seen_samples += table->count + table->skipped;
    source->seen_skipped += table->skipped;
    if (source->order.settings.mode != SF_ORDER_PIECES)
        source->largest_bytes = sf_max(source->largest_bytes, table->largest_bytes);
}

bool sf_mix_source_lane_is_used(const sf_mix_source *source, const sf_split *split, uint32_t lane)
{
    /* If epochs end in a short batch, the cuts between the ranks shift from one to the next. A lane
     * that is first needed then would have to be read from its start. */
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint32_t margin = source->order.settings.epoch_size % global ? 1 : 0;
    return sf_split_share(split, lane, source->order.lanes, margin) > 0;
}
