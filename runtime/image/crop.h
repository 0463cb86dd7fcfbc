/* Chooses the part of an image to take. These functions are pure: randomness is an argument. */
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

/** The seed of a sample's crop and flip, from the stream's seed and its position in the epoch. */
uint64_t sf_crop_seed(uint64_t seed, uint64_t epoch, uint64_t position);

/** The seed of one of a sample's views, from the sample's. */
uint64_t sf_crop_view_seed(uint64_t seed, uint32_t view);

sf_crop sf_crop_choose(const sf_image_spec *spec, uint32_t width, uint32_t height, uint64_t seed);
/** The same part of an image as `leader` takes of its own. Each `whole` is a width and a height. */
sf_crop sf_crop_follow(const sf_image_spec *spec, const uint32_t *whole, const sf_crop *leader,
                       const sf_image_spec *leader_spec, const uint32_t *leader_whole);

/** The largest factor of 1, 2, 4 and 8 by which the image can shrink and still have `margin` pixels
 * for each output pixel. */
uint32_t sf_crop_max_reduction(const sf_crop *crop, uint32_t margin);
/** Rescale the crop to an image that has shrunk by `factor`. */
void sf_crop_reduce(sf_crop *crop, uint32_t factor);

#endif
