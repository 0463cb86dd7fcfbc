/* Turns a dataset, a mix or a curriculum into the sources and integer weights of a stream.
 * docs/order.md is the specification. */
#include "bindings/c/sources.h"

#include "sampler/permutation.h"

#include <inttypes.h>
#include <math.h>

enum {
    MIN_LANES = 4
};

typedef struct {
    sf_mix_source_spec *sources;
    uint64_t *starts, *weights;
    double *row; /* the weights of one phase, as given */
    uint32_t source_count, phases;
} blend;

static int make_room(sf_draft *draft, size_t source_count, size_t phases, blend *out,
                     sf_failure *failure)
{
    if (sf_check_range("the number of steps in a schedule", phases, 1, SF_MAX_PHASES, failure) ||
        sf_check_range("the number of a schedule's different thresholds", source_count, 1,
                       SF_MAX_SOURCES, failure))
        return SF_CAUSE_SETTING;
    *out = (blend){
        .sources = sf_draft_allocate(draft, source_count, sizeof *out->sources),
        .starts = sf_draft_allocate(draft, phases, sizeof *out->starts),
        .weights = sf_draft_allocate(draft, phases * source_count, sizeof *out->weights),
        .row = sf_draft_allocate(draft, source_count, sizeof *out->row),
        .source_count = (uint32_t)source_count,
    };
    draft->stream.sources = out->sources;
    draft->stream.weights =
        (sf_weights){out->source_count, (uint32_t)phases, out->starts, out->weights};
    return out->sources && out->starts && out->weights && out->row ? 0 : sf_fail_memory(failure);
}

static int add_phase(blend *mix, uint64_t start, sf_failure *failure)
{
    if (start > SF_MAX_POSITION ||
        (mix->phases == 0 ? start != 0 : start <= mix->starts[mix->phases - 1]))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a schedule must start at 0 samples and rise, but it has a step at %" PRIu64,
                       start);
    double most = 0;
    for (uint32_t i = 0; i < mix->source_count; i++) {
        if (!isfinite(mix->row[i]) || mix->row[i] < 0)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "weights must be finite and not negative, but one is %g", mix->row[i]);
        most = mix->row[i] > most ? mix->row[i] : most;
    }
    if (most == 0)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the weights are all zero from sample %" PRIu64 " on", start);
    uint64_t *weights = mix->weights + (size_t)mix->phases * mix->source_count;
    for (uint32_t i = 0; i < mix->source_count; i++) {
        /* The product is exact, so a fused multiply-add cannot change the result. */
        uint64_t rounded = ((uint64_t)(mix->row[i] / most * 0x1p33) + 1) / 2;
        weights[i] = sf_max(rounded, mix->row[i] > 0);
    }
    mix->starts[mix->phases++] = start;
    return 0;
}

/* Lanes cost memory, so a source gets as many as its largest share calls for. */
static void assign_lanes_and_seeds(blend *mix, const sf_order_settings *order)
{
    for (uint32_t i = 0; i < mix->source_count; i++) {
        mix->sources[i].lanes = (uint32_t)sf_min(order->lanes, MIN_LANES);
        mix->sources[i].seed =
            sf_key_fold(sf_key_fold(sf_key_fold(0, SF_KEY_SOURCE), order->seed), i);
    }
    for (uint32_t phase = 0; phase < mix->phases; phase++) {
        const uint64_t *weights = mix->weights + (size_t)phase * mix->source_count;
        uint64_t total = 0;
        for (uint32_t i = 0; i < mix->source_count; i++)
            total += weights[i];
        for (uint32_t i = 0; i < mix->source_count; i++) {
            while (mix->sources[i].lanes * total < sf_min(order->lanes, SF_MAX_LANES) * weights[i])
                mix->sources[i].lanes *= 2;
        }
    }
}

static int draft_mix(sf_draft *draft, const sf_settings *settings, const sf_settings *datasets,
                     sf_failure *failure)
{
    if (!settings->epoch_size)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a mix has no end of its own, so it needs epoch_size");
    if (settings->url_count || settings->subset || settings->index || settings->difficulty)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "with a mix, urls, index and subset belong to its datasets, and there is no "
                       "difficulty");
    blend mix = {0};
    int rc = sf_check_range("weighting", settings->weighting, 0, SF_WEIGHT_PER_SHARD, failure);
    if (rc == 0)
        rc = make_room(draft, settings->mix_count, settings->mix_step_count, &mix, failure);
    if (rc < 0)
        return rc;
    for (uint32_t i = 0; i < mix.source_count; i++)
        mix.sources[i] = (sf_mix_source_spec){
            .dataset = i, .ids = datasets[i].subset, .id_count = datasets[i].subset_count};
    for (const sf_mix_step *step = settings->mix_steps;
         rc == 0 && mix.phases < settings->mix_step_count; step++) {
        for (uint32_t i = 0; i < mix.source_count; i++)
            mix.row[i] =
                (step->weights ? step->weights[i] : 0) *
                (settings->weighting == SF_WEIGHT_PER_SHARD ? draft->datasets[i].shards : 1);
        rc = add_phase(&mix, step->from_sample, failure);
    }
    assign_lanes_and_seeds(&mix, &draft->stream.order);
    return rc;
}

/* The samples that are harder than the threshold before, up to this one. */
typedef struct {
    double threshold;
    uint64_t *ids;
    uint64_t count;
} band;

static int compare_bands(const void *left, const void *right)
{
    double a = ((const band *)left)->threshold;
    double b = ((const band *)right)->threshold;
    return (a > b) - (a < b);
}

/* The first band that takes a difficulty, or NULL. */
static band *band_of(band *bands, size_t count, double difficulty)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (bands[middle].threshold < difficulty)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &bands[low] : NULL;
}

/* Leaves the bands that have samples, and their number in *count. */
static int fill_bands(sf_draft *draft, const sf_settings *settings, band *bands, size_t *count,
                      sf_failure *failure)
{
    uint64_t *ids = sf_draft_allocate(draft, settings->difficulty_count, sizeof *ids);
    if (!ids)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < settings->difficulty_count; i++) {
        if (isnan(settings->difficulty[i]))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the difficulty of sample %zu is not a number", i);
        band *own = band_of(bands, *count, settings->difficulty[i]);
        if (own)
            own->count++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        uint64_t size = bands[i].count;
        if (size > 0)
            bands[kept++] = (band){bands[i].threshold, ids, 0};
        ids += size;
    }
    *count = kept;
    for (size_t i = 0; i < settings->difficulty_count; i++) {
        band *own = band_of(bands, kept, settings->difficulty[i]);
        if (own)
            own->ids[own->count++] = settings->subset ? settings->subset[i] : i;
    }
    return 0;
}

static int find_bands(sf_draft *draft, const sf_settings *settings, band **out, size_t *count,
                      sf_failure *failure)
{
    if (settings->required_field_count) /* the bands' weights would count the skipped ones */
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a curriculum cannot skip samples that lack a field; give those an infinite "
                       "difficulty instead");
    if (settings->subset && settings->difficulty_count != settings->subset_count)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "difficulty has %zu values, but the subset has %zu samples",
                       settings->difficulty_count, settings->subset_count);
    *count = settings->curriculum_step_count;
    band *bands = *out = sf_draft_allocate(draft, *count, sizeof *bands);
    if (!bands)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < *count; i++) {
        bands[i].threshold = settings->curriculum[i].highest_difficulty;
        if (isnan(bands[i].threshold))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "a threshold of the schedule is not a number");
    }
    qsort(bands, *count, sizeof *bands, compare_bands);
    int rc = fill_bands(draft, settings, bands, count, failure);
    for (size_t i = 0; rc == 0 && i < settings->curriculum_step_count; i++) {
        const sf_curriculum_step *step = &settings->curriculum[i];
        if (*count == 0 || step->highest_difficulty < bands->threshold)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the schedule admits nothing from sample %" PRIu64
                           " on: no sample has a difficulty of %g or less",
                           step->from_sample, step->highest_difficulty);
    }
    return rc;
}

static int draft_curriculum(sf_draft *draft, const sf_settings *settings, sf_failure *failure)
{
    band *bands = NULL;
    size_t count = 0;
    blend mix = {0};
    int rc = find_bands(draft, settings, &bands, &count, failure);
    if (rc == 0)
        rc = make_room(draft, count, settings->curriculum_step_count, &mix, failure);
    if (rc < 0)
        return rc;
    if (!settings->epoch_size)
        draft->stream.order.epoch_size = settings->difficulty_count;
    draft->datasets->expected_samples = settings->subset ? 0 : settings->difficulty_count;
    for (uint32_t i = 0; i < mix.source_count; i++)
        mix.sources[i] = (sf_mix_source_spec){.ids = bands[i].ids, .id_count = bands[i].count};
    for (const sf_curriculum_step *step = settings->curriculum;
         rc == 0 && mix.phases < settings->curriculum_step_count; step++) {
        for (uint32_t i = 0; i < mix.source_count; i++)
            mix.row[i] =
                bands[i].threshold <= step->highest_difficulty ? (double)bands[i].count : 0;
        rc = add_phase(&mix, step->from_sample, failure);
    }
    assign_lanes_and_seeds(&mix, &draft->stream.order);
    return rc;
}

int sf_draft_sources(sf_draft *draft, const sf_settings *settings, const sf_settings *datasets,
                     sf_failure *failure)
{
    if (settings->mix_count)
        return draft_mix(draft, settings, datasets, failure);
    if (settings->difficulty_count || settings->curriculum_step_count)
        return draft_curriculum(draft, settings, failure);
    blend one = {0};
    int rc = make_room(draft, 1, 1, &one, failure);
    if (rc < 0)
        return rc;
    const sf_order_settings *order = &draft->stream.order;
    *one.sources = (sf_mix_source_spec){.lanes = order->lanes,
                                        .seed = order->seed,
                                        .ids = settings->subset,
                                        .id_count = settings->subset_count};
    *one.row = 1;
    return add_phase(&one, 0, failure);
}
