#include "runtime/server/dataset/selection.h"

#include "runtime/server/dataset/sample_ids.h"

#include <stdlib.h>

void sf_selection_free(sf_selection *selection)
{
    free(selection->bands);
    free(selection->stages);
    free(selection->pass_samples);
    free(selection->weights);
    *selection = (sf_selection){0};
}

/* Returns false if an id repeats or is out of range. */
static bool mark_ids(sf_selection *selection, const sf_mix_source_spec *bands, uint64_t samples)
{
    for (uint32_t band = 1; band <= selection->band_count; band++) {
        const sf_mix_source_spec *spec = &bands[band - 1];
        for (const uint64_t *id = spec->ids; id < spec->ids + spec->id_count; id++) {
            if (*id >= samples || selection->bands[*id])
                return false;
            selection->bands[*id] = (uint16_t)band;
        }
        selection->pass_samples[band] = selection->pass_samples[band - 1] + spec->id_count;
    }
    return true;
}

/* Returns false if memory is short. */
static bool select_if_dense(sf_selection *selection, const sf_mix_source_spec *bands,
                            const sf_weights *weights, const sf_dataset *dataset)
{
    uint64_t samples = sf_sample_ids_count(dataset);
    uint64_t yardstick = dataset->parquet.footers ? 1 : samples; /* of which a half is dense */
    uint32_t count = weights->sources;
    uint64_t ids = 0;
    for (uint32_t i = 0; i < count; i++)
        ids += bands[i].id_count;
    if (!sf_is_dense(ids, yardstick))
        return true;
    *selection = (sf_selection){
        .bands = calloc(samples + 1, sizeof *selection->bands),
        .band_count = count,
        .stages = calloc(weights->phases, sizeof *selection->stages),
        .pass_samples = calloc(count + 1, sizeof *selection->pass_samples),
        .weights = calloc((size_t)weights->phases * (count + 1), sizeof *selection->weights),
    };
    bool has_memory =
        selection->bands && selection->stages && selection->pass_samples && selection->weights;
    if (has_memory && mark_ids(selection, bands, samples))
        selection->stage_count = sf_curriculum_find_stages(
            weights, selection->pass_samples, yardstick, selection->weights, selection->stages);
    if (selection->stage_count == 0)
        sf_selection_free(selection);
    return has_memory;
}

/* Every table that is missing is asked for in one pass. */
static int mark_skipped(sf_selection *selection, sf_dataset *dataset, sf_failure *failure)
{
    uint64_t samples = sf_sample_ids_count(dataset);
    uint64_t kept;
    int rc = sf_sample_ids_count_kept(dataset, &kept, failure);
    if (rc != 0 || kept == samples)
        return rc;
    uint64_t *counts = selection->pass_samples;
    memset(counts, 0, (selection->band_count + 1) * sizeof *counts);
    for (uint64_t id = 0; id < samples && rc >= 0; id++) {
        uint16_t *band = &selection->bands[id];
        if (*band == 0 || *band == SF_BAND_SKIPPED)
            continue;
        bool is_kept;
        int found = sf_sample_ids_is_kept(dataset, id, &is_kept, failure);
        rc = found ? found : rc;
        if (found == 0 && is_kept)
            counts[*band]++;
        else if (found == 0)
            *band = SF_BAND_SKIPPED;
    }
    for (uint32_t band = 1; band <= selection->band_count; band++)
        counts[band] += counts[band - 1];
    return rc;
}

int sf_selection_make(sf_selection *selection, const sf_mix_source_spec *bands,
                      const sf_weights *weights, sf_dataset *dataset, sf_failure *failure)
{
    if (selection->is_complete)
        return 0;
    if (!selection->bands && !select_if_dense(selection, bands, weights, dataset))
        return sf_fail_memory(failure);
    int rc = selection->bands ? mark_skipped(selection, dataset, failure) : 0;
    selection->is_complete = rc == 0;
    return rc;
}

/* The band of the first sample from *id on that a window has. Moves *id past that sample. */
static uint16_t next_band(const sf_selection *selection, uint64_t *id)
{
    while (selection->bands[*id] == 0 || selection->bands[*id] == SF_BAND_SKIPPED)
        ++*id;
    return selection->bands[(*id)++];
}

uint16_t *sf_selection_list_bands(const sf_selection *selection, const sf_scan_result *table,
                                  const sf_order *order, uint64_t key)
{
    size_t count = table->count;
    uint16_t *given = calloc(2 * count + 1, sizeof *given);
    if (!given)
        return NULL;
    uint16_t *stored = given + count;
    uint64_t id = table->first_id;
    for (size_t slot = 0; slot < count; slot++)
        stored[slot] = next_band(selection, &id);
    for (size_t nth = 0; nth < count; nth++)
        given[nth] = stored[sf_order_window_slot(order, key, count, nth)];
    return given;
}

bool sf_selection_count(const sf_selection *selection, const sf_scan_result *table,
                        const sf_order *order, uint64_t key, uint64_t given, uint32_t bands,
                        uint64_t *count)
{
    /* If all samples count, their order does not matter, and is not worked out. */
    uint16_t *listed = given > 0 ? sf_selection_list_bands(selection, table, order, key) : NULL;
    if (given > 0 && !listed)
        return false;
    uint64_t id = table->first_id;
    *count = 0;
    for (uint64_t nth = given; nth < table->count; nth++)
        *count += (listed ? listed[nth] : next_band(selection, &id)) <= bands;
    free(listed);
    return true;
}
