/* A curriculum is a mix whose sources are bands of difficulty. docs/order.md is the specification.
 *
 * With thresholds 1, 2 and 5, and samples 0 to 4 of difficulty 4, 1, 9, 0 and 5:
 *
 *     band up to 1    ids 1, 3
 *     band up to 2    no samples, so it is left out
 *     band up to 5    ids 0, 4
 *
 * Sample 2 is never admitted. While the threshold in force is 1 or 2, the two bands have weights
 * 2 and 0. At 5 they have 2 and 2, so all admitted samples come equally often.
 *
 * In order 2, a step that admits at least half of the dataset is *dense*. All of its weight goes to
 * one more source, which reads the dataset's windows and filters them by band.
 *
 * These functions are pure, and allocate nothing. No threshold or difficulty may be NaN. */
#ifndef SF_SAMPLER_CURRICULUM_H
#define SF_SAMPLER_CURRICULUM_H

#include "sampler/weights.h"

#include <stdint.h>
#include <stdlib.h>

/** The samples whose difficulty is at most `threshold`, and above that of the band before. */
typedef struct {
    double threshold;
    uint64_t *ids;
    uint64_t count;
} sf_band;

typedef struct {
    const double *difficulty;
    const uint64_t *ids; /* NULL if a sample's id is its index in `difficulty` */
    size_t count;
} sf_rated_samples;

/** Sort the samples into bands. On entry `bands` has `count` thresholds, in any order. On return
 * it starts with the bands that have samples, easiest first, and their number is the result.
 * The bands point into `id_storage`, which needs room for one id for each sample. */
size_t sf_bands_fill(sf_band *bands, size_t count, const sf_rated_samples *samples,
                     uint64_t *id_storage);

/** The band's weight while `threshold` is in force. */
static inline double sf_band_weight(const sf_band *band, double threshold)
{
    return band->threshold <= threshold ? (double)band->count : 0;
}

/** Whether `count` different samples of a dataset of `samples` are read through its windows. */
static inline bool sf_is_dense(uint64_t count, uint64_t samples)
{
    return count >= samples - samples / 2;
}

/** A stretch of the dense source's samples in which the same bands are admitted. */
typedef struct {
    uint64_t start, end; /* the last stage has the end UINT64_MAX */
    uint32_t bands;      /* how many are admitted, from the easiest on */
} sf_stage;

/** Find the dense steps among the phases of `given`, whose sources are the bands. `admitted[n]` is
 * the size of the first n bands, and `samples` that of the dataset. Each row is copied to
 * `weights`, which is zeroed and has one more column, for the dense source. `stages` needs room for
 * one for each phase. Returns their number. */
uint32_t sf_curriculum_find_stages(const sf_weights *given, const uint64_t *admitted,
                                   uint64_t samples, uint64_t *weights, sf_stage *stages);

#endif
