/* What an image is turned into. docs/images.md is the specification. */
#ifndef SF_RUNTIME_IMAGE_SPEC_H
#define SF_RUNTIME_IMAGE_SPEC_H

#include "io/base/base.h"

enum {
    SF_IMAGE_X,
    SF_IMAGE_Y,
    SF_IMAGE_AXES,
};

typedef struct {
    uint32_t size[SF_IMAGE_AXES];
    uint32_t centre_resize;    /* the shorter side before a centre crop; 0 for a random crop */
    double scale[2], ratio[2]; /* of a random crop: the minimum and maximum */
    bool flips, reduces, is_float, is_interleaved;
    uint64_t max_pixels;
    float levels[3][256]; /* if is_float: for each channel, what its 8-bit values become */
} sf_image_spec;

static inline size_t sf_image_spec_bytes(const sf_image_spec *spec)
{
    return (size_t)spec->size[SF_IMAGE_X] * spec->size[SF_IMAGE_Y] * 3 *
           (spec->is_float ? sizeof(float) : 1);
}

#endif
