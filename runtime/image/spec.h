/* What an image is turned into. docs/images.md is the specification. */
#ifndef SF_RUNTIME_IMAGE_SPEC_H
#define SF_RUNTIME_IMAGE_SPEC_H

#include "io/base/base.h"

enum {
    SF_IMAGE_X,
    SF_IMAGE_Y,
    SF_IMAGE_AXES,
};

#define SF_MAX_VIEWS 32

typedef enum {
    SF_FILTER_BILINEAR,
    SF_FILTER_BICUBIC,
    SF_FILTER_NEAREST,
} sf_image_filter;

/** One view of an image. A sample may have several, of one field or more. */
typedef struct {
    uint32_t size[SF_IMAGE_AXES];
    uint32_t centre_resize; /* the shorter side before a centre crop; 0 for any other */
    bool is_whole;          /* nothing is cropped */
    bool covers; /* if no attempt at a random crop fits, the largest one still lies anywhere */
    sf_image_filter filter;
    uint32_t field;            /* numbered from 0, in the sequence of their first views */
    uint32_t leader;           /* the view whose crop and flip it takes, plus 1; or 0 */
    double scale[2], ratio[2]; /* of a random crop: the minimum and maximum */
    bool flips, reduces, is_float, is_interleaved;
    uint64_t max_pixels;
    float levels[3][256]; /* if is_float: for each channel, what its 8-bit values become */
} sf_image_spec;

static inline uint32_t sf_image_field_count(const sf_image_spec *views, uint32_t count)
{
    uint32_t fields = 0;
    for (uint32_t i = 0; i < count; i++)
        fields = views[i].field < fields ? fields : views[i].field + 1;
    return fields;
}

static inline size_t sf_image_spec_bytes(const sf_image_spec *spec)
{
    return (size_t)spec->size[SF_IMAGE_X] * spec->size[SF_IMAGE_Y] * 3 *
           (spec->is_float ? sizeof(float) : 1);
}

#endif
