/* PNG through libpng. As in Pillow, alpha is dropped and gamma is not applied. */
#include "runtime/image/png_fast.h"

#include <png.h>

typedef struct {
    const uint8_t *data;
    size_t bytes;
} input;

static void on_error(png_structp png, png_const_charp text)
{
    sf_failure *failure = png_get_error_ptr(png);
    if (strcasestr(text, "memory"))
        (void)sf_fail_memory(failure);
    else
        sf_failure_set(failure, SF_CAUSE_DATA, "the PNG cannot be decoded: %s", text);
    png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp text)
{
    (void)png;
    (void)text;
}

static void give_input(png_structp png, png_bytep out, size_t bytes)
{
    input *rest = png_get_io_ptr(png);
    if (bytes > rest->bytes)
        png_error(png, "it is truncated");
    memcpy(out, rest->data, bytes);
    *rest = (input){rest->data + bytes, rest->bytes - bytes};
}

static int decode(png_structp png, png_infop info, sf_decode_context *context, sf_failure *failure)
{
    /* Skip every chunk that the pixels do not depend on. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_read_info(png, info);
    uint32_t width = png_get_image_width(png, info);
    uint32_t height = png_get_image_height(png, info);
    int rc = sf_decode_context_plan(context, width, height, NULL, failure);
    if (rc == 0)
        rc = sf_decode_context_reserve(context, 0, 0, width, height, failure);
    if (rc < 0)
        return rc;
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_gray_to_rgb(png);
    png_set_filler(png, 0, PNG_FILLER_AFTER);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    if (png_get_rowbytes(png, info) != context->stride)
        png_error(png, "its pixels are of an unknown kind");
    for (; passes > 0; passes--) {
        for (size_t y = 0; y < height; y++)
            png_read_row(png, context->pixels + y * context->stride, NULL);
    }
    return 0;
}

static int decode_or_escape(png_structp png, png_infop info, sf_decode_context *context,
                            sf_failure *failure)
{
    if (setjmp(png_jmpbuf(png)))
        return failure->cause;
    return decode(png, info, context, failure);
}

int sf_png_read(sf_decode_context *context, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    if (sf_png_read_fast(context, data, bytes))
        return 0;
    input rest = {data, bytes};
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, failure, on_error, on_warning);
    png_infop info = png ? png_create_info_struct(png) : NULL;
    png_set_read_fn(png, &rest, give_input);
    int rc = info ? decode_or_escape(png, info, context, failure) : sf_fail_memory(failure);
    png_destroy_read_struct(&png, &info, NULL);
    return rc;
}
