/* JPEG through libjpeg-turbo. Only the crop's rows and columns are decoded, and at a reduced scale
 * if that leaves enough pixels. */
#include "runtime/image/decode_context.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>
/* jerror.h must come after jpeglib.h. */
#include <jerror.h>

enum {
    MAX_SCANS = 500, /* each is a pass over the whole image, and encoders make about ten */
    MARGIN = 4,      /* columns, since colour is upsampled differently at the edge of a crop */
    ROWS_AT_ONCE = 16,
};

typedef struct {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    sf_decode_context *context;
    sf_failure *failure;
    bool has_run_out;
} reader;

_Noreturn static void give_up(reader *self, const char *why)
{
    sf_failure_set(self->failure, SF_CAUSE_DATA, "the JPEG %s", why);
    longjmp(self->escape, 1);
}

static void on_error(j_common_ptr common)
{
    reader *self = (reader *)common;
    char text[JMSG_LENGTH_MAX + 32] = "cannot be decoded: ";
    common->err->format_message(common, text + strlen(text));
    if (common->err->msg_code != JERR_OUT_OF_MEMORY)
        give_up(self, self->has_run_out ? "is truncated" : text);
    (void)sf_fail_memory(self->failure);
    longjmp(self->escape, 1);
}

/* As in Pillow, a flaw that libjpeg can recover from is accepted, but missing data is an error. */
static void on_message(j_common_ptr common, int level)
{
    (void)level;
    reader *self = (reader *)common;
    self->has_run_out |= common->err->msg_code == JWRN_JPEG_EOF;
    if (self->has_run_out &&
        (self->jpeg.progressive_mode || common->err->msg_code == JWRN_HIT_MARKER ||
         common->err->msg_code == JWRN_MUST_RESYNC))
        give_up(self, "is truncated");
}

static void on_progress(j_common_ptr common)
{
    reader *self = (reader *)common;
    self->context->is_over_limit = self->jpeg.input_scan_number > MAX_SCANS;
    if (self->context->is_over_limit)
        give_up(self, "has more than 500 scans");
}

static bool has_end_marker(const uint8_t *data, size_t bytes)
{
    for (const uint8_t *at; (at = memrchr(data, 0xd9, bytes)) && at > data;
         bytes = (size_t)(at - data)) {
        if (at[-1] == 0xff)
            return true;
    }
    return false;
}

/* JPEGs store the inks inverted. */
static void cmyk_to_rgb(uint8_t *pixels, size_t bytes)
{
    for (uint8_t *pixel = pixels; pixel < pixels + bytes; pixel += SF_PIXEL_BYTES) {
        for (size_t channel = 0; channel < 3; channel++)
            pixel[channel] = (uint8_t)((pixel[channel] * pixel[3] + 127) / 255);
    }
}

static void read_rows(struct jpeg_decompress_struct *jpeg, sf_decode_context *context, uint32_t end)
{
    while (jpeg->output_scanline < end) {
        JSAMPROW rows[ROWS_AT_ONCE];
        JDIMENSION count = (JDIMENSION)sf_min(end - jpeg->output_scanline, ROWS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            rows[i] =
                context->pixels + (jpeg->output_scanline + i - context->top) * context->stride;
        count = jpeg_read_scanlines(jpeg, rows, count);
        if (jpeg->out_color_space == JCS_CMYK)
            cmyk_to_rgb(rows[0], count * context->stride);
    }
}

/* Read the rows below the crop too, so that a truncated file fails whatever the crop is. */
static void read_to_end(struct jpeg_decompress_struct *jpeg, sf_decode_context *context)
{
    JSAMPROW spare = context->pixels + (context->high[SF_IMAGE_Y] - context->top) * context->stride;
    while (jpeg->output_scanline < jpeg->output_height)
        jpeg_read_scanlines(jpeg, &spare, 1);
}

static int decode(reader *self, sf_decode_context *context, const uint8_t *data, size_t bytes)
{
    struct jpeg_decompress_struct *jpeg = &self->jpeg;
    jpeg_create_decompress(jpeg);
    jpeg->progress = &self->progress;
    jpeg_mem_src(jpeg, data, bytes);
    jpeg_read_header(jpeg, TRUE);
    bool is_whole = has_end_marker(jpeg->src->next_input_byte, jpeg->src->bytes_in_buffer);
    int rc = sf_decode_context_plan(context, jpeg->image_width, jpeg->image_height,
                                    &jpeg->scale_denom, self->failure);
    if (rc < 0)
        return rc;
    jpeg->scale_num = 1;
    if (jpeg->out_color_space != JCS_CMYK)
        jpeg->out_color_space = JCS_EXT_RGBX;
    jpeg_start_decompress(jpeg);

    const uint32_t *low = context->low;
    const uint32_t *high = context->high;
    JDIMENSION left = low[SF_IMAGE_X] - (JDIMENSION)sf_min(low[SF_IMAGE_X], MARGIN);
    JDIMENSION width = (JDIMENSION)sf_min(high[SF_IMAGE_X] + MARGIN, jpeg->output_width) - left;
    jpeg_crop_scanline(jpeg, &left, &width);
    rc = sf_decode_context_reserve(context, left, low[SF_IMAGE_Y], width,
                                   high[SF_IMAGE_Y] - low[SF_IMAGE_Y] + 1, self->failure);
    if (rc < 0)
        return rc;
    if (low[SF_IMAGE_Y] > 0)
        jpeg_skip_scanlines(jpeg, low[SF_IMAGE_Y]);
    read_rows(jpeg, context, high[SF_IMAGE_Y]);
    if (!is_whole)
        read_to_end(jpeg, context);
    return 0;
}

static int decode_or_escape(reader *self, sf_decode_context *context, const uint8_t *data,
                            size_t bytes)
{
    if (setjmp(self->escape))
        return self->failure->cause;
    return decode(self, context, data, bytes);
}

int sf_jpeg_read(sf_decode_context *context, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    reader self = {
        .progress.progress_monitor = on_progress, .context = context, .failure = failure};
    self.jpeg.err = jpeg_std_error(&self.errors);
    self.errors.error_exit = on_error;
    self.errors.emit_message = on_message;
    int rc = decode_or_escape(&self, context, data, bytes);
    jpeg_destroy_decompress(&self.jpeg);
    return rc;
}
