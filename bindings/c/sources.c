/* Checks the settings of a dataset, a mix or a curriculum, and turns them into a stream's sources
 * and weights. The arithmetic is in sampler/weights.c and sampler/curriculum.c. */
#include "bindings/c/sources.h"

#include "sampler/curriculum.h"
#include "sampler/weights.h"

#include <inttypes.h>
#include <math.h>

/* Writable views of the arrays that the draft owns, while they are filled in. */
typedef struct {
    sf_mix_source_spec *sources;
    uint64_t *starts, *weights;
    double *row; /* the weights of one phase, as given */
    uint32_t source_count, phases;
} mix_builder;

static int allocate_mix(sf_draft *draft, size_t source_count, size_t phases, mix_builder *out,
                        sf_failure *failure)
{
    if (sf_check_range("the number of steps in a schedule", phases, 1, SF_MAX_PHASES, failure) ||
        sf_check_range("the number of a schedule's different thresholds", source_count, 1,
                       SF_MAX_SOURCES, failure))
        return SF_CAUSE_SETTING;
    *out = (mix_builder){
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

/* Check the weights in mix->row, and append them as the phase that begins at `start`. */
static int add_phase(mix_builder *mix, uint64_t start, sf_failure *failure)
{
    if (start > SF_MAX_POSITION ||
        (mix->phases == 0 ? start != 0 : start <= mix->starts[mix->phases - 1]))
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "a schedule must start at 0 samples and rise, but it has a step at %" PRIu64,
                       start);
    bool any_positive = false;
    for (uint32_t i = 0; i < mix->source_count; i++) {
        if (!isfinite(mix->row[i]) || mix->row[i] < 0)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "weights must be finite and not negative, but one is %g", mix->row[i]);
        any_positive |= mix->row[i] > 0;
    }
    if (!any_positive)
        return sf_fail(failure, SF_CAUSE_SETTING,
                       "the weights are all zero from sample %" PRIu64 " on", start);
    sf_weights_round(mix->row, mix->source_count,
                     mix->weights + (size_t)mix->phases * mix->source_count);
    mix->starts[mix->phases++] = start;
    return 0;
}

void sf_assign_source_lanes(const sf_stream_spec *stream, sf_mix_source_spec *sources)
{
    uint32_t lanes[SF_MAX_SOURCES];
    sf_weights_assign_lanes(&stream->weights, stream->order.lanes,
                            sf_order_has_rounds(&stream->order), lanes);
    for (uint32_t i = 0; i < stream->weights.sources; i++)
        sources[i].lanes = lanes[i];
}

static void assign_lanes_and_seeds(mix_builder *mix, const sf_stream_spec *stream)
{
    sf_assign_source_lanes(stream, mix->sources);
    for (uint32_t i = 0; i < mix->source_count; i++)
        mix->sources[i].seed = sf_source_seed(stream->order.seed, i);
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
    mix_builder mix = {0};
    int rc = sf_check_range("weighting", settings->weighting, 0, SF_WEIGHT_PER_SHARD, failure);
    if (rc == 0)
        rc = allocate_mix(draft, settings->mix_count, settings->mix_step_count, &mix, failure);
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
    if (rc == 0)
        assign_lanes_and_seeds(&mix, &draft->stream);
    return rc;
}

static int find_bands(sf_draft *draft, const sf_settings *settings, sf_band **out, size_t *count,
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
    sf_band *bands = *out = sf_draft_allocate(draft, *count, sizeof *bands);
    uint64_t *ids = sf_draft_allocate(draft, settings->difficulty_count, sizeof *ids);
    if (!bands || !ids)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < *count; i++) {
        bands[i].threshold = settings->curriculum[i].highest_difficulty;
        if (isnan(bands[i].threshold))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "a threshold of the schedule is not a number");
    }
    for (size_t i = 0; i < settings->difficulty_count; i++) {
        if (isnan(settings->difficulty[i]))
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the difficulty of sample %zu is not a number", i);
    }
    const sf_rated_samples samples = {settings->difficulty, settings->subset,
                                      settings->difficulty_count};
    *count = sf_bands_fill(bands, *count, &samples, ids);
    for (size_t i = 0; i < settings->curriculum_step_count; i++) {
        const sf_curriculum_step *step = &settings->curriculum[i];
        if (*count == 0 || step->highest_difficulty < bands->threshold)
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "the schedule admits nothing from sample %" PRIu64
                           " on: no sample has a difficulty of %g or less",
                           step->from_sample, step->highest_difficulty);
    }
    return 0;
}

static int draft_curriculum(sf_draft *draft, const sf_settings *settings, sf_failure *failure)
{
    sf_band *bands = NULL;
    size_t count = 0;
    mix_builder mix = {0};
    int rc = find_bands(draft, settings, &bands, &count, failure);
    if (rc == 0)
        rc = allocate_mix(draft, count, settings->curriculum_step_count, &mix, failure);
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
            mix.row[i] = sf_band_weight(&bands[i], step->highest_difficulty);
        rc = add_phase(&mix, step->from_sample, failure);
    }
    if (rc == 0)
        assign_lanes_and_seeds(&mix, &draft->stream);
    return rc;
}

int sf_draft_sources(sf_draft *draft, const sf_settings *settings, const sf_settings *datasets,
                     sf_failure *failure)
{
    if (settings->mix_count)
        return draft_mix(draft, settings, datasets, failure);
    if (settings->difficulty_count || settings->curriculum_step_count)
        return draft_curriculum(draft, settings, failure);
    mix_builder one = {0};
    int rc = allocate_mix(draft, 1, 1, &one, failure);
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
