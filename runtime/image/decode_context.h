/* Turns one encoded image into its output. A canvas holds the memory for that, for one thread. */
#ifndef SF_RUNTIME_IMAGE_DECODE_CONTEXT_H
#define SF_RUNTIME_IMAGE_DECODE_CONTEXT_H

#include "io/base/failure.h"
#include "runtime/image/resample.h"

/** Zero it and set the first. */
typedef struct {
    const sf_image_spec *spec;
    uint64_t seed;
    sf_taps taps[SF_IMAGE_AXES];
    uint8_t *pixels; /* RGB and a fourth byte: the part of the image that was decoded */
    uint32_t left, top;
    size_t stride;
    uint8_t *rows; /* two, on their way through the filter */
    size_t pixel_capacity, row_capacity;
} sf_decode_context;

/** Write sf_image_spec_bytes() to `out`. An image at fault gives SF_CAUSE_DATA. */
int sf_decode_context_render(sf_decode_context *decode_context, const uint8_t *data, size_t bytes,
                             uint64_t seed, void *out, sf_failure *failure);
void sf_decode_context_clear(sf_decode_context *decode_context);

/* A format's reader calls these two, and then fills at least the pixels that the taps need. */

/** Choose the crop and make the taps. With `reduction`, those are for an image that is so many
 * times smaller. */
int sf_decode_context_plan(sf_decode_context *decode_context, uint32_t width, uint32_t height,
                           uint32_t *reduction, sf_failure *failure);
int sf_decode_context_reserve(sf_decode_context *decode_context, uint32_t left, uint32_t top,
                              uint32_t width, uint32_t height, sf_failure *failure);

int sf_jpeg_read(sf_decode_context *decode_context, const uint8_t *data, size_t bytes,
                 sf_failure *failure);
int sf_png_read(sf_decode_context *decode_context, const uint8_t *data, size_t bytes,
                sf_failure *failure);
int sf_webp_read(sf_decode_context *decode_context, const uint8_t *data, size_t bytes,
                 sf_failure *failure);

#endif
