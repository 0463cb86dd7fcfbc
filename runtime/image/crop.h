/* Which part of an image is taken. Pure: randomness is an argument. */
#ifndef SF_RUNTIME_IMAGE_CROP_H
#define SF_RUNTIME_IMAGE_CROP_H

#include "runtime/image/spec.h"

/** Output pixel i covers [start + i * step, start + (i + 1) * step) of the image, and its filter
 * reads no pixel outside [low, high). */
typedef struct {
    double start, step;
    uint32_t low, high;
} sf_crop_axis;

typedef struct {
    sf_crop_axis axes[SF_IMAGE_AXES];
    bool is_flipped;
} sf_crop;

/** The randomness of one sample. */
uint64_t sf_crop_seed(uint64_t seed, uint64_t epoch, uint64_t position);

sf_crop sf_crop_choose(const sf_image_spec *spec, uint32_t width, uint32_t height, uint64_t seed);

/** Move the crop to an image that is smaller by the largest of 1, 2, 4 and 8 that leaves a pixel
 * for each of the output's, and return that. */
uint32_t sf_crop_reduce(sf_crop *crop);

#endif
