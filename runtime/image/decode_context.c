#include "runtime/image/decode_context.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_KEPT_BYTES (64 * SF_MIB)

static int choose_crop(sf_decode_context *context, uint32_t view, uint32_t width, uint32_t height,
                       sf_failure *failure)
{
    const sf_image_spec *spec = &context->views[view];
    struct sf_view_plan *plan = &context->plans[view];
    context->is_over_limit =
        width == 0 || height == 0 || (uint64_t)width * height > spec->max_pixels;
    if (context->is_over_limit)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the image has %" PRIu32 " by %" PRIu32
                       " pixels, and max_pixels is %" PRIu64,
                       width, height, spec->max_pixels);
    plan->whole[SF_IMAGE_X] = width;
    plan->whole[SF_IMAGE_Y] = height;
    const struct sf_view_plan *leader = spec->leader ? &context->plans[spec->leader - 1] : NULL;
    plan->crop = leader
                     ? sf_crop_follow(spec, plan->whole, &leader->crop,
                                      &context->views[spec->leader - 1], leader->whole)
                     : sf_crop_choose(spec, width, height, sf_crop_view_seed(context->seed, view));
    return 0;
}

/* Decoding at a reduced scale blurs differently from the filters. With two pixels left for each
 * output, the result stays within a level of Pillow's. A single bilinear crop needs only one, since
 * docs/images.md fixes its pixels. */
static uint32_t max_reduction(const sf_decode_context *context, uint32_t view)
{
    const sf_image_spec *spec = &context->views[view];
    if (!spec->reduces || spec->filter == SF_FILTER_NEAREST)
        return 1;
    bool is_plain =
        context->view_count == 1 && spec->filter == SF_FILTER_BILINEAR && !spec->is_whole;
    return sf_crop_max_reduction(&context->plans[view].crop, is_plain ? 1 : 2);
}

static bool make_taps(sf_decode_context *context, uint32_t view, uint32_t reduction)
{
    const sf_image_spec *spec = &context->views[view];
    sf_crop crop = context->plans[view].crop;
    sf_crop_reduce(&crop, reduction);
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++) {
        sf_taps *taps = &context->plans[view].taps[axis];
        if (!sf_taps_make(taps, &crop.axes[axis], spec->size[axis], spec->filter,
                          axis == SF_IMAGE_X && crop.is_flipped))
            return false;
        context->low[axis] = (uint32_t)sf_min(context->low[axis], taps->low);
        context->high[axis] = (uint32_t)sf_max(context->high[axis], taps->high);
    }
    return true;
}

int sf_decode_context_plan(sf_decode_context *context, uint32_t width, uint32_t height,
                           uint32_t *reduction, sf_failure *failure)
{
    uint32_t factor = reduction ? UINT32_MAX : 1;
    for (uint32_t view = 0; view < context->view_count; view++) {
        if (context->views[view].field != context->field)
            continue;
        if (choose_crop(context, view, width, height, failure) < 0)
            return SF_CAUSE_DATA;
        factor = (uint32_t)sf_min(factor, max_reduction(context, view));
    }
    if (reduction)
        *reduction = factor;
    for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++) {
        context->low[axis] = UINT32_MAX;
        context->high[axis] = 0;
    }
    for (uint32_t view = 0; view < context->view_count; view++) {
        if (context->views[view].field == context->field && !make_taps(context, view, factor))
            return sf_fail_memory(failure);
    }
    return 0;
}

/* Grow a block to at least `bytes`, without keeping its contents. */
static bool make_room(uint8_t **block, size_t *capacity, size_t bytes)
{
    if (bytes > *capacity) {
        free(*block);
        *block = calloc(bytes, 1);
        *capacity = *block ? bytes : 0;
    }
    return *block != NULL;
}

int sf_decode_context_reserve(sf_decode_context *context, uint32_t left, uint32_t top,
                              uint32_t width, uint32_t height, sf_failure *failure)
{
    context->left = left;
    context->top = top;
    context->stride = (size_t)width * SF_PIXEL_BYTES;
    return make_room(&context->pixels, &context->pixel_capacity,
                     context->stride * height + SF_ROW_SLACK_BYTES)
               ? 0
               : sf_fail_memory(failure);
}

uint8_t *sf_decode_context_scratch(sf_decode_context *context, size_t bytes)
{
    return make_room(&context->scratch, &context->scratch_capacity, bytes) ? context->scratch
                                                                           : NULL;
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

/* The vertical pass goes first, because it works on whole vectors and leaves fewer rows for the
 * slower horizontal pass. */
static int resize(sf_decode_context *context, uint32_t view, void *out, sf_failure *failure)
{
    const sf_resample_kernels *kernels = sf_resample_fastest();
    const sf_taps *across = &context->plans[view].taps[SF_IMAGE_X];
    const sf_taps *down = &context->plans[view].taps[SF_IMAGE_Y];
    size_t bytes = (size_t)(across->high - across->low) * SF_PIXEL_BYTES;
    size_t blended_room = bytes + (size_t)across->stride * SF_PIXEL_BYTES + SF_ROW_SLACK_BYTES;
    if (!make_room(&context->rows, &context->row_capacity,
                   blended_room + (size_t)across->outputs * SF_PIXEL_BYTES + SF_ROW_SLACK_BYTES))
        return sf_fail_memory(failure);
    uint8_t *resized = context->rows + blended_room;
    const uint8_t *corner = context->pixels + (down->low - context->top) * context->stride +
                            (size_t)(across->low - context->left) * SF_PIXEL_BYTES;
    for (size_t y = 0; y < down->outputs; y++) {
        kernels->down(context->rows, corner + down->runs[y].first * context->stride,
                      context->stride, bytes, down->weights + y * down->stride,
                      down->runs[y].count);
        kernels->across(resized, context->rows, across);
        store_row(&context->views[view], resized, y, out);
    }
    return 0;
}

static int read_image(sf_decode_context *context, const uint8_t *data, size_t bytes,
                      sf_failure *failure)
{
    if (bytes >= 3 && memcmp(data, "\xff\xd8\xff", 3) == 0)
        return sf_jpeg_read(context, data, bytes, failure);
    if (bytes >= 4 && memcmp(data, "\x89PNG", 4) == 0)
        return sf_png_read(context, data, bytes, failure);
    if (bytes >= 12 && memcmp(data, "RIFF", 4) == 0 && memcmp(data + 8, "WEBP", 4) == 0)
        return sf_webp_read(context, data, bytes, failure);
    return sf_fail(failure, SF_CAUSE_DATA, "its %zu bytes are no JPEG, PNG or WebP image", bytes);
}

int sf_decode_context_run(sf_decode_context *context, const sf_image_file *files, uint64_t seed,
                          void *const *out, sf_failure *failure)
{
    context->seed = seed;
    context->is_over_limit = false;
    uint32_t fields = sf_image_field_count(context->views, context->view_count);
    int rc = 0;
    for (uint32_t field = 0; rc == 0 && field < fields; field++) {
        context->field = field;
        rc = read_image(context, files[field].data, files[field].bytes, failure);
        for (uint32_t view = 0; rc == 0 && view < context->view_count; view++)
            rc =
                context->views[view].field == field ? resize(context, view, out[view], failure) : 0;
    }
    if (context->pixel_capacity + context->scratch_capacity > MAX_KEPT_BYTES)
        sf_decode_context_clear(context);
    return rc;
}

void sf_decode_context_clear(sf_decode_context *context)
{
    for (uint32_t view = 0; view < context->view_count; view++) {
        for (unsigned axis = 0; axis < SF_IMAGE_AXES; axis++)
            sf_taps_free(&context->plans[view].taps[axis]);
    }
    free(context->pixels);
    free(context->rows);
    free(context->scratch);
    context->pixels = context->rows = context->scratch = NULL;
    context->pixel_capacity = context->row_capacity = context->scratch_capacity = 0;
}
