/* The samples of a dense subset or curriculum. Such a source has at least half of its dataset, so
 * it reads the dataset's windows and leaves the other samples out, which takes far fewer requests
 * than fetching its own one by one. A single row of Parquet costs its whole run, so there any
 * number of ids is dense. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_SELECTION_H
#define SF_RUNTIME_SERVER_DATASET_SELECTION_H

#include "runtime/server/dataset/dataset.h"
#include "sampler/arithmetic.h"
#include "sampler/curriculum.h"

/** All zero selects a whole dataset. A subset counts as a curriculum of one band and one stage. */
typedef struct {
    /* By id: the sample's band, counted from 1; 0 if it is not selected; or SF_BAND_SKIPPED. */
    uint16_t *bands;
    uint32_t band_count;
    sf_stage *stages;
    uint32_t stage_count;
    uint64_t *pass_samples; /* by the number of admitted bands: the samples that a pass gives */
    uint64_t *weights;      /* a curriculum's, with one more source for its dense steps */
    bool is_complete;
} sf_selection;

/* A selected sample that lacks a required field, or lies at damage. */
#define SF_BAND_SKIPPED UINT16_MAX

/** Select numbered samples by the ids of `weights->sources` bands, whose steps are the phases of
 * `weights`. If the ids repeat, are out of range or are too few, `bands` stays NULL. Returns 0, a
 * negative cause, or SF_PENDING: call it again after the dataset's waker is called. */
int sf_selection_make(sf_selection *selection, const sf_mix_source_spec *bands,
                      const sf_weights *weights, sf_dataset *dataset, sf_failure *failure);
void sf_selection_free(sf_selection *selection);

/** Whether the admitted samples change from time to time, so that the rounds have to be filtered.
 */
static inline bool sf_selection_has_stages(const sf_selection *selection)
{
    return selection->stage_count > 1;
}

/** The stage of the source's `nth` sample. It is 0 if nothing is selected. */
static inline uint32_t sf_selection_stage_at(const sf_selection *selection, uint64_t nth)
{
    return selection->stages ? sf_last_up_to(&selection->stages->start, sizeof *selection->stages,
                                             selection->stage_count, nth)
                             : 0;
}

/** The samples of a pass that lies wholly in one stage. */
static inline uint64_t sf_selection_pass_samples(const sf_selection *selection, uint32_t stage)
{
    return selection->pass_samples[selection->stages[stage].bands];
}

/** The bands of a window's samples, in the order in which the window with this key gives them. The
 * caller frees them. Returns NULL if memory is short. */
uint16_t *sf_selection_list_bands(const sf_selection *selection, const sf_scan_result *table,
                                  const sf_order *order, uint64_t key);
/** Count how many of the window's samples lie in the first `bands` bands, after the first `given`
 * in that order. Returns false if memory is short. */
bool sf_selection_count(const sf_selection *selection, const sf_scan_result *table,
                        const sf_order *order, uint64_t key, uint64_t given, uint32_t bands,
                        uint64_t *count);

#endif
