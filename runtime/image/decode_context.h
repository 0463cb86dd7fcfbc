/* Decodes, crops and resizes one sample's images at a time. Each field is decoded once for all its
 * views. A context keeps the memory for that from one sample to the next, and belongs to one
 * thread.
 */
#ifndef SF_RUNTIME_IMAGE_DECODE_CONTEXT_H
#define SF_RUNTIME_IMAGE_DECODE_CONTEXT_H

#include "io/base/failure.h"
#include "runtime/image/resample.h"

typedef struct {
    const uint8_t *data;
    size_t bytes;
} sf_image_file;

typedef struct {
    const sf_image_spec *views;
    uint32_t view_count;
    uint64_t seed;
    uint32_t field;     /* that is being decoded, or that has failed */
    bool is_over_limit; /* the latest image was refused for its size or its number of scans */
    struct sf_view_plan {
        uint32_t whole[SF_IMAGE_AXES];
        sf_crop crop; /* at full scale */
        sf_taps taps[SF_IMAGE_AXES];
    } plans[SF_MAX_VIEWS];
    uint32_t low[SF_IMAGE_AXES], high[SF_IMAGE_AXES]; /* the part that the field's views need */
    uint8_t *pixels;    /* the decoded part of the image, as RGB and an unused fourth byte */
    uint32_t left, top; /* where that part lies in the image */
    size_t stride;
    uint8_t *rows;    /* one row after the vertical pass, and one after the horizontal pass */
    uint8_t *scratch; /* for a reader */
    size_t pixel_capacity, row_capacity, scratch_capacity;
} sf_decode_context;

/** Returns a context that has no memory yet. `views` must outlive it. */
static inline sf_decode_context sf_decode_context_make(const sf_image_spec *views, uint32_t count)
{
    return (sf_decode_context){.views = views, .view_count = count};
}

/** `files` has one for each field. Write sf_image_spec_bytes() of each view to its place in `out`.
 * Returns 0, SF_CAUSE_DATA for an image that is damaged or of another format, or SF_CAUSE_SYSTEM if
 * memory is short. */
int sf_decode_context_run(sf_decode_context *context, const sf_image_file *files, uint64_t seed,
                          void *const *out, sf_failure *failure);
/** Free the context's memory. It can still be used afterwards. */
void sf_decode_context_clear(sf_decode_context *context);

/* The rest is for the readers of the formats. A reader calls the next two functions, and then fills
 * at least the pixels from `low` to `high`. All have the results of sf_decode_context_run(). */

/** Choose the crop and make the taps. A reader that can decode at a reduced scale passes
 * `reduction`, and gets the factor by which it has to shrink the image. */
int sf_decode_context_plan(sf_decode_context *context, uint32_t width, uint32_t height,
                           uint32_t *reduction, sf_failure *failure);
/** Make room in context->pixels for the rectangle that the reader will decode. */
int sf_decode_context_reserve(sf_decode_context *context, uint32_t left, uint32_t top,
                              uint32_t width, uint32_t height, sf_failure *failure);

/** Returns context->scratch with room for `bytes`, or NULL if memory is short. */
uint8_t *sf_decode_context_scratch(sf_decode_context *context, size_t bytes);

int sf_jpeg_read(sf_decode_context *context, const uint8_t *data, size_t bytes,
                 sf_failure *failure);
int sf_png_read(sf_decode_context *context, const uint8_t *data, size_t bytes, sf_failure *failure);
int sf_webp_read(sf_decode_context *context, const uint8_t *data, size_t bytes,
                 sf_failure *failure);

#endif
