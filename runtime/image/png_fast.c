#include "runtime/image/png_fast.h"

#include <libdeflate.h>

enum {
    SIGNATURE_BYTES = 8,
    CHUNK_OVERHEAD_BYTES = 12, /* the length, the type and the checksum */
    HEADER_BYTES = 13,
    MAX_SIDE = 1000000,   /* as in libpng */
    MAX_EXPANSION = 1032, /* of deflate */
};

typedef struct {
    const uint8_t *type, *data;
    size_t bytes;
} chunk;

static uint32_t number_at(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static bool take_chunk(sf_image_file *rest, chunk *out)
{
    if (rest->bytes < CHUNK_OVERHEAD_BYTES ||
        number_at(rest->data) > rest->bytes - CHUNK_OVERHEAD_BYTES)
        return false;
    *out = (chunk){rest->data + 4, rest->data + 8, number_at(rest->data)};
    rest->data += CHUNK_OVERHEAD_BYTES + out->bytes;
    rest->bytes -= CHUNK_OVERHEAD_BYTES + out->bytes;
    return libdeflate_crc32(0, out->type, 4 + out->bytes) == number_at(out->data + out->bytes);
}

static bool is(const chunk *own, const char *type)
{
    return memcmp(own->type, type, 4) == 0;
}

/* Join the data of the IDAT chunks. Chunks whose type starts in lower case do not matter. */
static size_t gather(sf_image_file rest, uint8_t *out)
{
    size_t bytes = 0;
    for (chunk own; take_chunk(&rest, &own);) {
        if (is(&own, "IDAT")) {
            memcpy(out + bytes, own.data, own.bytes);
            bytes += own.bytes;
        } else if (bytes > 0 || own.type[0] < 'a') {
            break;
        }
    }
    return bytes;
}

/* The channels of one pixel. Only the first four lanes are used. */
typedef int16_t lanes __attribute__((vector_size(16)));
typedef uint8_t narrow_lanes __attribute__((vector_size(8)));

/* This reads eight bytes, so rows need some to spare. */
static inline lanes load(const uint8_t *at)
{
    narrow_lanes bytes;
    memcpy(&bytes, at, sizeof bytes);
    return __builtin_convertvector(bytes, lanes);
}

static inline lanes pick(lanes mask, lanes if_set, lanes otherwise)
{
    return otherwise ^ (mask & (if_set ^ otherwise));
}

/* Paeth's predictor takes the neighbour nearest to left + above - corner. That equals comparing one
 * threshold with the lower and the higher of the first two, which has fewer steps in a row. */
static inline lanes paeth(lanes left, lanes above, lanes corner)
{
    lanes threshold = corner + corner + corner - above - left;
    lanes is_lower = left < above;
    lanes low = pick(is_lower, left, above);
    lanes high = pick(is_lower, above, left);
    return pick(threshold > low, pick(high > threshold, corner, low), high);
}

/* `filter` is a constant where this is inlined, so each filter gets a loop of its own. */
__attribute__((always_inline)) static inline void unfilter_as(int filter, uint8_t *out,
                                                              const uint8_t *in,
                                                              const uint8_t *above_row,
                                                              size_t width, size_t channels)
{
    lanes left = {0};
    lanes corner = {0};
    for (size_t x = 0; x < width; x++) {
        lanes above = load(above_row + x * SF_PIXEL_BYTES);
        lanes guess = filter == 0   ? (lanes){0}
                      : filter == 1 ? left
                      : filter == 2 ? above
                      : filter == 3 ? (left + above) >> 1
                                    : paeth(left, above, corner);
        left = (load(in + x * channels) + guess) & 0xff;
        corner = above;
        narrow_lanes bytes = __builtin_convertvector(left, narrow_lanes);
        memcpy(out + x * SF_PIXEL_BYTES, &bytes, SF_PIXEL_BYTES);
    }
}

static void unfilter(int filter, uint8_t *out, const uint8_t *in, const uint8_t *above_row,
                     size_t width, size_t channels)
{
    if (filter == 0)
        unfilter_as(0, out, in, above_row, width, channels);
    else if (filter == 1)
        unfilter_as(1, out, in, above_row, width, channels);
    else if (filter == 2)
        unfilter_as(2, out, in, above_row, width, channels);
    else if (filter == 3)
        unfilter_as(3, out, in, above_row, width, channels);
    else
        unfilter_as(4, out, in, above_row, width, channels);
}

/* `rows` is followed by zeros, which serve as the row above the first. */
static bool unfilter_all(sf_decode_context *context, const uint8_t *rows, size_t row_bytes,
                         size_t height, size_t channels)
{
    for (size_t y = 0; y < height; y++) {
        if (rows[y * row_bytes] > 4)
            return false;
    }
    size_t width = context->high[SF_IMAGE_X];
    const uint8_t *above = rows + height * row_bytes;
    for (size_t y = 0; y < context->high[SF_IMAGE_Y]; y++) {
        uint8_t *out = context->pixels + y * context->stride;
        unfilter(rows[y * row_bytes], out, rows + y * row_bytes + 1, above, width, channels);
        above = out;
    }
    const uint8_t *end = context->pixels + context->high[SF_IMAGE_Y] * context->stride;
    for (uint8_t *grey = context->pixels; channels < 3 && grey < end; grey += SF_PIXEL_BYTES)
        grey[1] = grey[2] = grey[0];
    return true;
}

static bool inflate_all(const uint8_t *in, size_t in_bytes, uint8_t *out, size_t out_bytes)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool is_done = decompressor &&
                   libdeflate_zlib_decompress(decompressor, in, in_bytes, out, out_bytes, NULL) ==
                       LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return is_done;
}

bool sf_png_read_fast(sf_decode_context *context, const uint8_t *data, size_t bytes)
{
    static const uint8_t channels_by_type[] = {1, 0, 3, 0, 2, 0, 4};
    if (bytes < SIGNATURE_BYTES || memcmp(data, "\x89PNG\r\n\x1a\n", SIGNATURE_BYTES) != 0)
        return false;
    sf_image_file rest = {data + SIGNATURE_BYTES, bytes - SIGNATURE_BYTES};
    chunk head;
    /* After the size come the depth, the colour type, and three methods, of which 0 is the usual.
     */
    if (!take_chunk(&rest, &head) || !is(&head, "IHDR") || head.bytes != HEADER_BYTES ||
        head.data[8] != 8 || head.data[9] >= sizeof channels_by_type ||
        memcmp(head.data + 10, "\0\0", 3) != 0)
        return false;
    uint32_t width = number_at(head.data);
    uint32_t height = number_at(head.data + 4);
    size_t channels = channels_by_type[head.data[9]];
    size_t row_bytes = 1 + width * channels;
    sf_failure ignored;
    if (channels == 0 || width > MAX_SIDE || height > MAX_SIDE ||
        row_bytes * height / MAX_EXPANSION > bytes ||
        sf_decode_context_plan(context, width, height, NULL, &ignored) < 0 ||
        sf_decode_context_reserve(context, 0, 0, context->high[SF_IMAGE_X],
                                  context->high[SF_IMAGE_Y], &ignored) < 0)
        return false;
    size_t zero_bytes = context->stride + SF_ROW_SLACK_BYTES;
    uint8_t *rows = sf_decode_context_scratch(context, row_bytes * height + zero_bytes + bytes);
    if (!rows)
        return false;
    uint8_t *zeros = memset(rows + row_bytes * height, 0, zero_bytes);
    uint8_t *packed = zeros + zero_bytes;
    return inflate_all(packed, gather(rest, packed), rows, row_bytes * height) &&
           unfilter_all(context, rows, row_bytes, height, channels);
}
