#include "runtime/image/decode_context.h"

#include <inttypes.h>
#include <stdlib.h>

#define MOST_KEPT_BYTES (64 * SF_MIB)

int sf_canvas_plan(sf_canvas *canvas, uint32_t width, uint32_t height, uint32_t *reduction,
                   sf_failure *failure)
{
    const sf_image_spec *spec = canvas->spec;
    if (width == 0 || height == 0 || (uint64_t)width * height > spec->most_pixels)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the image has %" PRIu32 " by %" PRIu32
                       " pixels, and max_pixels is %" PRIu64,
                       width, height, spec->most_pixels);
    sf_crop crop = sf_crop_choose(spec, width, height, canvas->seed);
    if (reduction)
        *reduction = spec->reduces ? sf_crop_reduce(&crop) : 1;
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++) {
        if (!sf_taps_make(&canvas->taps[axis], &crop.axes[axis], spec->size[axis],
                          axis == SF_IMAGE_X && crop.is_flipped))
            return sf_fail_memory(failure);
    }
    return 0;
}

/* What it held is not kept. */
static bool make_room(uint8_t **block, size_t *capacity, size_t bytes)
{
    if (bytes > *capacity) {
        free(*block);
        *block = calloc(bytes, 1);
        *capacity = *block ? bytes : 0;
    }
    return *block != NULL;
}

int sf_canvas_reserve(sf_canvas *canvas, uint32_t left, uint32_t top, uint32_t width,
                      uint32_t height, sf_failure *failure)
{
    canvas->left = left;
    canvas->top = top;
    canvas->stride = (size_t)width * SF_PIXEL_BYTES;
    return make_room(&canvas->pixels, &canvas->pixel_capacity,
                     canvas->stride * height + SF_ROW_SLACK_BYTES)
               ? 0
               : sf_fail_memory(failure);
}

/* The steps are constants where this is inlined, so the loops are vectorised. */
static inline void store_bytes(uint8_t *restrict out, const uint8_t *restrict row, size_t width,
                               size_t pixel_step, size_t channel_step)
{
    for (size_t x = 0; x < width; x++) {
        for (size_t channel = 0; channel < 3; channel++)
            out[x * pixel_step + channel * channel_step] = row[x * SF_PIXEL_BYTES + channel];
    }
}

static void store_row(const sf_image_spec *spec, const uint8_t *row, size_t y, void *out)
{
    size_t width = spec->size[SF_IMAGE_X];
    size_t pixel_step = spec->is_interleaved ? 3 : 1;
    size_t channel_step = spec->is_interleaved ? 1 : width * spec->size[SF_IMAGE_Y];
    size_t start = y * width * pixel_step;
    if (spec->is_float) {
        for (size_t channel = 0; channel < 3; channel++) {
            float *values = (float *)out + start + channel * channel_step;
            for (size_t x = 0; x < width; x++)
                values[x * pixel_step] = spec->levels[channel][row[x * SF_PIXEL_BYTES + channel]];
        }
    } else if (spec->is_interleaved) {
        store_bytes((uint8_t *)out + start, row, width, 3, 1);
    } else {
        store_bytes((uint8_t *)out + start, row, width, 1, channel_step);
    }
}

/* Down first, which takes whole vectors, and then across the rows that are left. */
static int resize(sf_canvas *canvas, void *out, sf_failure *failure)
{
    const sf_filter_kernels *kernels = sf_filter_fastest();
    const sf_taps *across = &canvas->taps[SF_IMAGE_X];
    const sf_taps *down = &canvas->taps[SF_IMAGE_Y];
    size_t bytes = (size_t)(across->high - across->low) * SF_PIXEL_BYTES;
    size_t blended_room = bytes + (size_t)across->stride * SF_PIXEL_BYTES + SF_ROW_SLACK_BYTES;
    if (!make_room(&canvas->rows, &canvas->row_capacity,
                   blended_room + (size_t)across->outputs * SF_PIXEL_BYTES + SF_ROW_SLACK_BYTES))
        return sf_fail_memory(failure);
    uint8_t *resized = canvas->rows + blended_room;
    const uint8_t *corner = canvas->pixels + (down->low - canvas->top) * canvas->stride +
                            (size_t)(across->low - canvas->left) * SF_PIXEL_BYTES;
    for (size_t y = 0; y < down->outputs; y++) {
        kernels->down(canvas->rows, corner + down->runs[y].first * canvas->stride, canvas->stride,
                      bytes, down->weights + y * down->stride, down->runs[y].count);
        kernels->across(resized, canvas->rows, across);
        store_row(canvas->spec, resized, y, out);
    }
    return 0;
}

static int read_image(sf_canvas *canvas, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    if (bytes >= 3 && memcmp(data, "\xff\xd8\xff", 3) == 0)
        return sf_jpeg_read(canvas, data, bytes, failure);
    if (bytes >= 4 && memcmp(data, "\x89PNG", 4) == 0)
        return sf_png_read(canvas, data, bytes, failure);
    if (bytes >= 12 && memcmp(data, "RIFF", 4) == 0 && memcmp(data + 8, "WEBP", 4) == 0)
        return sf_webp_read(canvas, data, bytes, failure);
    return sf_fail(failure, SF_CAUSE_DATA, "its %zu bytes are no JPEG, PNG or WebP image", bytes);
}

int sf_canvas_render(sf_canvas *canvas, const uint8_t *data, size_t bytes, uint64_t seed, void *out,
                     sf_failure *failure)
{
    canvas->seed = seed;
    int rc = read_image(canvas, data, bytes, failure);
    if (rc == 0)
        rc = resize(canvas, out, failure);
    if (canvas->pixel_capacity > MOST_KEPT_BYTES)
        sf_canvas_clear(canvas);
    return rc;
}

void sf_canvas_clear(sf_canvas *canvas)
{
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++)
        sf_taps_free(&canvas->taps[axis]);
    free(canvas->pixels);
    free(canvas->rows);
    *canvas = (sf_canvas){.spec = canvas->spec};
}
