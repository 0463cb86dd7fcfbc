#include "sampler/curriculum.h"

#include <stdlib.h>
#include <string.h>

static int compare_bands(const void *left, const void *right)
{
    double a = ((const sf_band *)left)->threshold;
    double b = ((const sf_band *)right)->threshold;
    return (a > b) - (a < b);
}

/* The first of the sorted bands that admits a difficulty, or NULL. */
static sf_band *band_of(sf_band *bands, size_t count, double difficulty)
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

size_t sf_bands_fill(sf_band *bands, size_t count, const sf_rated_samples *samples,
                     uint64_t *id_storage)
{
    qsort(bands, count, sizeof *bands, compare_bands);
    for (size_t i = 0; i < count; i++)
        bands[i].count = 0;
    for (size_t i = 0; i < samples->count; i++) {
        sf_band *band = band_of(bands, count, samples->difficulty[i]);
        if (band)
            band->count++;
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = bands[i].count;
        if (size == 0)
            continue;
        bands[kept] = (sf_band){.threshold = bands[i].threshold};
        bands[kept++].ids = id_storage;
        id_storage += size;
    }
    for (size_t i = 0; i < samples->count; i++) {
        sf_band *band = band_of(bands, kept, samples->difficulty[i]);
        if (band)
            band->ids[band->count++] = samples->ids ? samples->ids[i] : i;
    }
    return kept;
}

uint32_t sf_curriculum_find_stages(const sf_weights *given, const uint64_t *admitted,
                                   uint64_t samples, uint64_t *weights, sf_stage *stages)
{
    uint32_t count = 0;
    uint64_t before = 0; /* the dense source's samples before the phase */
    for (uint32_t phase = 0; phase < given->phases; phase++, weights += given->sources + 1) {
        const uint64_t *row = given->weights + (size_t)phase * given->sources;
        uint32_t bands = 0;
        while (bands < given->sources && row[bands] > 0)
            bands++;
        if (bands == 0 || !sf_is_dense(admitted[bands], samples)) {
            memcpy(weights, row, given->sources * sizeof *row);
            continue;
        }
        weights[given->sources] = SF_FULL_WEIGHT;
        if (count == 0 || stages[count - 1].bands != bands) {
            if (count > 0)
                stages[count - 1].end = before;
            stages[count++] = (sf_stage){before, UINT64_MAX, bands};
        }
        if (phase + 1 < given->phases)
            before += given->starts[phase + 1] - given->starts[phase];
    }
    return count;
}
