/* Decodes, crops and resizes one image at a time. A context keeps the memory for that from one
 * image to the next, and belongs to one thread. */
#ifndef SF_RUNTIME_IMAGE_DECODE_CONTEXT_H
#define SF_RUNTIME_IMAGE_DECODE_CONTEXT_H

#include "io/base/failure.h"
#include "runtime/image/resample.h"

typedef struct {
    const sf_image_spec *spec;
    uint64_t seed;
    bool is_over_limit; /* the latest image was refused for its size or its number of scans */
    sf_taps taps[SF_IMAGE_AXES];
    uint8_t *pixels;    /* the decoded part of the image, as RGB and an unused fourth byte */
    uint32_t left, top; /* where that part lies in the image */
    size_t stride;
    uint8_t *rows; /* one row after the vertical pass, and one after the horizontal pass */
    size_t pixel_capacity, row_capacity;
} sf_decode_context;

/** Returns a context that has no memory yet. `spec` must outlive it. */
static inline sf_decode_context sf_decode_context_make(const sf_image_spec *spec)
{
    return (sf_decode_context){.spec = spec};
}

/** Write sf_image_spec_bytes() to `out`. Returns 0, SF_CAUSE_DATA for an image that is damaged or
 * of another format, or SF_CAUSE_SYSTEM if memory is short. */
int sf_decode_context_run(sf_decode_context *context, const uint8_t *data, size_t bytes,
                          uint64_t seed, void *out, sf_failure *failure);
/** Free the context's memory. It can still be used afterwards. */
void sf_decode_context_clear(sf_decode_context *context);

/* The rest is for the readers of the formats. A reader calls the next two functions, and then fills
 * at least the pixels that the taps need. All have the results of sf_decode_context_run(). */

/** Choose the crop and make the taps. A reader that can decode at a reduced scale passes
 * `reduction`, and gets the factor by which it has to shrink the image. */
int sf_decode_context_plan(sf_decode_context *context, uint32_t width, uint32_t height,
                           uint32_t *reduction, sf_failure *failure);
/** Make room in context->pixels for the rectangle that the reader will decode. */
int sf_decode_context_reserve(sf_decode_context *context, uint32_t left, uint32_t top,
                              uint32_t width, uint32_t height, sf_failure *failure);

int sf_jpeg_read(sf_decode_context *context, const uint8_t *data, size_t bytes,
                 sf_failure *failure);
int sf_png_read(sf_decode_context *context, const uint8_t *data, size_t bytes, sf_failure *failure);
int sf_webp_read(sf_decode_context *context, const uint8_t *data, size_t bytes,
                 sf_failure *failure);

#endif
