#include "runtime/server/dataset/mix_source.h"

#include <inttypes.h>
#include <stdlib.h>

/* Enough for the pax header and header that show where the next sample starts. */
#define HEADER_BYTES (2 * SF_KIB)

static sf_order_settings settings_of(const sf_part *part)
{
    sf_order_settings settings = part->stream->order;
    settings.seed = part->spec->seed;
    settings.lanes = part->spec->lanes;
    return settings;
}

/* What a shard's tar is unlikely to exceed. */
static uint64_t ample_bytes(const sf_source *source)
{
    uint64_t likely = sf_source_likely_bytes(source);
    bool is_sure = likely == sf_source_tar_bytes(source) ||
                   (source->format == SF_FORMAT_UNSEEN && likely == source->bytes);
    return is_sure ? likely : sf_min(2 * likely + 64 * SF_KIB, SF_UNSIZED);
}

static uint64_t add_up(const sf_dataset *dataset, uint64_t (*bytes_of)(const sf_source *))
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < dataset->spec->shards; i++)
        total += bytes_of(&dataset->sources[i]);
    return total;
}

static int check_ids(const sf_part *part, sf_failure *failure)
{
    const sf_dataset *dataset = part->dataset;
    uint64_t samples = sf_catalog_samples(dataset->catalog);
    uint64_t expected = dataset->spec->expected_samples;
    if (samples == 0)
        return sf_survey_fail_empty(&dataset->survey, failure);
    if (expected && expected != samples)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "difficulty has %" PRIu64 " values, but the dataset has %" PRIu64 " samples",
                       expected, samples);
    for (uint64_t i = 0; part->spec->ids && i < part->spec->id_count; i++) {
        if (part->spec->ids[i] >= samples)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the id %" PRIu64 " is out of range: the dataset has %" PRIu64
                           " samples",
                           part->spec->ids[i], samples);
    }
    return 0;
}

int sf_part_fail_barren(const sf_part *part, sf_failure *failure)
{
    const char *requirement = part->dataset->spec->requirement;
    const char *of_what = part->spec->ids ? " of a subset" : "";
    if (!*requirement)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "no sample%s is clear of damage; see shardfeed verify", of_what);
    return sf_fail(failure, SF_CAUSE_DATA, "no sample%s has all of the required fields, %s",
                   of_what, requirement);
}

/* Leave out the ids that lack a field. Every table that is missing is asked for in one pass. */
static int keep_ids(sf_part *part, uint64_t *count, sf_failure *failure)
{
    sf_catalog *catalog = part->dataset->catalog;
    uint64_t kept;
    int rc = sf_catalog_count_kept(catalog, &kept, failure);
    part->skipped_ids = part->spec->ids ? 0 : sf_catalog_damaged_starts(catalog);
    if (rc != 0 || kept == sf_catalog_samples(catalog))
        return rc;
    if (!part->kept_ids && !(part->kept_ids = calloc(*count, sizeof *part->kept_ids)))
        return sf_fail_memory(failure);
    kept = 0;
    for (uint64_t i = 0; i < *count && rc >= 0; i++) {
        uint64_t id = part->spec->ids ? part->spec->ids[i] : i;
        sf_listing listing;
        int found = sf_catalog_sample(catalog, id, &listing, failure);
        rc = found ? found : rc;
        if (found == 0 && listing.kept)
            part->kept_ids[kept++] = id;
    }
    part->ids = part->kept_ids;
    part->skipped_ids += *count - kept;
    *count = kept;
    return rc == 0 && kept == 0 ? sf_part_fail_barren(part, failure) : rc;
}

static int prepare_samples(sf_part *part, sf_failure *failure)
{
    int rc = sf_dataset_index(part->dataset,
                              part->spec->ids ? "a subset or curriculum" : "reading single samples",
                              failure);
    if (rc == 0)
        rc = check_ids(part, failure);
    if (rc != 0)
        return rc;
    part->ids = part->spec->ids;
    uint64_t count = part->ids ? part->spec->id_count : sf_catalog_samples(part->dataset->catalog);
    rc = keep_ids(part, &count, failure);
    if (rc != 0)
        return rc;
    sf_order_settings settings = settings_of(part);
    sf_order_open_samples(&part->order, &settings, count);
    part->seen_bytes = part->likely_bytes = part->ample_bytes =
        add_up(part->dataset, sf_source_likely_bytes);
    part->seen_samples = sf_catalog_samples(part->dataset->catalog);
    return 0;
}

static int measure_head(sf_dataset *dataset, uint64_t *sample_bytes, sf_failure *failure)
{
    if (dataset->catalog && sf_catalog_samples(dataset->catalog) == 0)
        return sf_survey_fail_empty(&dataset->survey, failure);
    if (dataset->catalog)
        return sf_catalog_head(dataset->catalog, sample_bytes, failure);
    int rc = sf_survey_head(&dataset->survey, failure);
    *sample_bytes = dataset->survey.sample_bytes;
    return rc;
}

static int prepare_windows(sf_part *part, sf_failure *failure)
{
    sf_dataset *dataset = part->dataset;
    uint32_t shards = dataset->spec->shards;
    int rc = measure_head(dataset, &part->seen_bytes, failure);
    if (rc != 0)
        return rc;
    part->seen_samples = 1;
    uint64_t *sizes = calloc(shards, sizeof *sizes);
    for (uint32_t i = 0; sizes && i < shards; i++)
        sizes[i] = dataset->sources[i].bytes;
    sf_order_settings settings = settings_of(part);
    if (settings.mode == SF_ORDER_PIECES && sf_survey_needs_whole_shards(&dataset->survey))
        settings.mode = SF_ORDER_SHARDS;
    if (settings.mode != SF_ORDER_PIECES)
        sf_dataset_expect_whole_shards(dataset);
    part->likely_bytes = add_up(dataset, sf_source_likely_bytes);
    part->ample_bytes = add_up(dataset, ample_bytes);
    bool opened = sizes && sf_order_open(&part->order, &settings, sizes, shards, part->seen_bytes);
    free(sizes);
    part->wanted = opened ? calloc(2 * (size_t)part->order.lanes, sizeof(bool)) : NULL;
    if (!part->wanted)
        return sf_fail_memory(failure);
    part->buffered = part->wanted + part->order.lanes;
    return 0;
}

int sf_part_prepare(sf_part *part, sf_failure *failure)
{
    if (part->by_sample)
        return part->order.lanes ? 0 : prepare_samples(part, failure);
    /* The two run side by side, so the inspection seldom delays the start. */
    int rc = part->order.lanes ? 0 : prepare_windows(part, failure);
    int inspected = rc < 0 ? rc : sf_dataset_inspect(part->dataset, failure);
    if (inspected != 0 || rc != 0)
        return inspected ? inspected : rc;
    if (!sf_dataset_is_nested(part->dataset) || part->order.pieces == part->order.shards)
        return 0;
    /* A scan that enters such a shard in the middle could take inner headers for outer ones. */
    return sf_dataset_index(
        part->dataset,
        "with members that are tar files themselves, any order but shuffle=\"shards\"", failure);
}

void sf_part_close(sf_part *part)
{
    sf_order_close(&part->order);
    free(part->kept_ids);
    free(part->wanted);
}

int sf_part_locate(sf_part *part, uint64_t epoch, const sf_pick *pick, sf_listing *listing,
                   sf_failure *failure)
{
    uint64_t piece =
        sf_order_item(&part->order, epoch, pick->index * part->order.lanes + pick->turn);
    return sf_catalog_sample(part->dataset->catalog, part->ids ? part->ids[piece] : piece, listing,
                             failure);
}

/* Room for the samples that reach past a window's nominal end. */
static uint64_t with_headroom(uint64_t bytes)
{
    return bytes + bytes / 8 + 4 * HEADER_BYTES;
}

/* Pieces of nearly the same length get the same room, so each fits where another was. Otherwise
 * warm holes that are a little too small go unused, and nearly twice the memory is touched. */
static uint64_t piece_capacity(const sf_part *part, uint64_t bytes)
{
    uint64_t longest = part->order.longest_piece_bytes;
    return with_headroom(bytes >= longest - longest / 8 ? longest : bytes);
}

static sf_scan_plan whole_shard_rule(const sf_part *part)
{
    if (part->order.settings.mode == SF_ORDER_STORAGE)
        return (sf_scan_plan){.min_bytes = part->storage_window_bytes, .min_samples = 1};
    return (sf_scan_plan){.min_bytes = part->order.window_bytes, .min_samples = SF_WINDOW_SAMPLES};
}

static uint64_t window_bytes_by(const sf_part *part, const sf_scan_plan *rule)
{
    return sf_max(rule->min_bytes, rule->min_samples * sf_part_sample_bytes(part));
}

/* What is read past the end is read twice. A guess too short costs another request instead. */
uint64_t sf_part_overlap_bytes(const sf_part *part, uint64_t window_bytes)
{
    uint64_t sample = sf_part_sample_bytes(part);
    uint64_t samples = part->order.settings.mode == SF_ORDER_PIECES ? 2 : 1;
    return sf_min(samples * sample, window_bytes / 16) + sf_min(sample / 2, HEADER_BYTES);
}

sf_window_shape sf_part_shape(const sf_part *part, const sf_piece *piece, uint64_t offset)
{
    bool cut = part->order.settings.mode == SF_ORDER_PIECES;
    sf_scan_plan scan = cut ? (sf_scan_plan){.end = piece->end} : whole_shard_rule(part);
    const sf_source *source = &part->dataset->sources[piece->shard];
    scan.shard_bytes = cut ? source->bytes : sf_source_tar_bytes(source);
    scan.strays = &part->dataset->strays;
    scan.shard = piece->shard;
    scan.start = piece->start + offset;
    scan.requirement = part->dataset->spec->requirement;

    uint64_t bytes = cut ? piece->end - piece->start : window_bytes_by(part, &scan);
    uint64_t end = cut ? source->bytes : ample_bytes(source);
    uint64_t left = end > scan.start ? end - scan.start : SF_UNSIZED;
    return (sf_window_shape){
        .scan = scan,
        .bytes = sf_min(bytes + sf_part_overlap_bytes(part, bytes), left),
        .capacity = cut ? piece_capacity(part, bytes) : sf_min(with_headroom(bytes), left),
    };
}

uint64_t sf_part_typical_bytes(const sf_part *part)
{
    const sf_order *order = &part->order;
    if (order->settings.mode == SF_ORDER_PIECES)
        return piece_capacity(part, order->total_bytes / order->pieces);
    sf_scan_plan rule = whole_shard_rule(part);
    return sf_min(with_headroom(window_bytes_by(part, &rule)), part->ample_bytes / order->pieces);
}

/* A few lanes need many requests to use all connections. Otherwise each is a round trip lost. */
uint64_t sf_part_request_bytes(const sf_part *part)
{
    uint64_t lanes = sf_min(part->order.lanes, part->order.pieces);
    return lanes >= part->dataset->tenant.max_requests ? 16 * SF_MIB : 4 * SF_MIB;
}

uint64_t sf_part_mean_bytes(const sf_part *part)
{
    const sf_order *order = &part->order;
    if (order->settings.mode == SF_ORDER_PIECES)
        return order->total_bytes / order->pieces;
    sf_scan_plan rule = whole_shard_rule(part);
    return sf_min(window_bytes_by(part, &rule), part->likely_bytes / order->pieces);
}

int sf_part_look_up(const sf_part *part, const sf_piece *piece, uint64_t offset,
                    sf_scan_result *result, uint64_t *origin, sf_failure *failure)
{
    sf_window_shape shape = sf_part_shape(part, piece, offset);
    return sf_catalog_window(part->dataset->catalog, &part->order, piece, &shape.scan, result,
                             origin, failure);
}

bool sf_part_lane_is_used(const sf_part *part, const sf_split *split, uint32_t turn)
{
    /* If epochs end in a short batch, the cuts between the ranks shift from one to the next. A lane
     * that is first needed then would have to be read from its start. */
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint32_t margin = part->order.settings.epoch_size % global ? 1 : 0;
    return sf_split_share(split, turn, part->order.lanes, margin) > 0;
}
