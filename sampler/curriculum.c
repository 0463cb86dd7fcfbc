#include "sampler/curriculum.h"

#include <stdlib.h>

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
