/* WebP through libwebp. An animation gives its first frame. */
#include "runtime/image/decode_context.h"

#include <webp/decode.h>
#include <webp/demux.h>

static int fail(VP8StatusCode code, sf_failure *failure)
{
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return sf_fail_memory(failure);
    return sf_fail(failure, SF_CAUSE_DATA, "the WebP image %s",
                   code == VP8_STATUS_NOT_ENOUGH_DATA ? "is truncated" : "cannot be decoded");
}

static int read_first_frame(sf_decode_context *context, WebPData data, size_t height,
                            sf_failure *failure)
{
    WebPAnimDecoder *decoder = WebPAnimDecoderNew(&data, NULL);
    WebPAnimInfo info;
    uint8_t *frame;
    int time;
    bool is_read = decoder && WebPAnimDecoderGetInfo(decoder, &info) &&
                   (size_t)info.canvas_width * SF_PIXEL_BYTES == context->stride &&
                   info.canvas_height == height && WebPAnimDecoderGetNext(decoder, &frame, &time);
    if (is_read)
        memcpy(context->pixels, frame, context->stride * height);
    WebPAnimDecoderDelete(decoder);
    return is_read ? 0 : fail(VP8_STATUS_BITSTREAM_ERROR, failure);
}

int sf_webp_read(sf_decode_context *context, const uint8_t *data, size_t bytes, sf_failure *failure)
{
    WebPDecoderConfig config;
    VP8StatusCode code = WebPInitDecoderConfig(&config)
                             ? WebPGetFeatures(data, bytes, &config.input)
                             : VP8_STATUS_INVALID_PARAM;
    if (code != VP8_STATUS_OK)
        return fail(code, failure);
    uint32_t width = (uint32_t)config.input.width;
    uint32_t height = (uint32_t)config.input.height;
    int rc = sf_decode_context_plan(context, width, height, NULL, failure);
    if (rc == 0)
        rc = sf_decode_context_reserve(context, 0, 0, width, height, failure);
    if (rc < 0)
        return rc;
    if (config.input.has_animation)
        return read_first_frame(context, (WebPData){data, bytes}, height, failure);
    config.output.colorspace = MODE_RGBA;
    config.output.is_external_memory = true;
    config.output.u.RGBA =
        (WebPRGBABuffer){context->pixels, (int)context->stride, context->stride * height};
    code = WebPDecode(data, bytes, &config);
    return code == VP8_STATUS_OK ? 0 : fail(code, failure);
}
