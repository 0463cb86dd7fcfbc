#include "io/formats/values/image_size.h"

enum {
    HEAD_BYTES = 30 /* show the size of all kinds but JPEG */
};

static uint32_t big(const uint8_t *at, size_t bytes)
{
    uint32_t number = 0;
    for (size_t i = 0; i < bytes; i++)
        number = number << 8 | at[i];
    return number;
}

static uint32_t little(const uint8_t *at, size_t bytes)
{
    uint32_t number = 0;
    while (bytes-- > 0)
        number = number << 8 | at[bytes];
    return number;
}

/* As libjpeg does, this passes over stray bytes between the segments. */
static sf_image_size_result read_jpeg(const uint8_t *data, size_t bytes, sf_image_size *size)
{
    for (size_t at = 2; at + 9 <= bytes;) {
        uint8_t marker = data[at + 1];
        if (data[at] != 0xff || marker == 0xff || marker <= 1 ||
            (marker >= 0xd0 && marker <= 0xd8)) {
            at++;
        } else if (marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc) {
            *size = (sf_image_size){big(data + at + 7, 2), big(data + at + 5, 2)};
            return SF_IMAGE_SIZE_FOUND;
        } else if (marker == 0xd9 || marker == 0xda) {
            return SF_IMAGE_SIZE_NONE;
        } else {
            at += 2 + big(data + at + 2, 2);
        }
    }
    return SF_IMAGE_SIZE_LATER;
}

static sf_image_size read_head(const uint8_t *data)
{
    if (memcmp(data, "\x89PNG\r\n\x1a\n", 8) == 0 && memcmp(data + 12, "IHDR", 4) == 0)
        return (sf_image_size){big(data + 16, 4), big(data + 20, 4)};
    if (memcmp(data, "GIF8", 4) == 0)
        return (sf_image_size){little(data + 6, 2), little(data + 8, 2)};
    if (memcmp(data, "RIFF", 4) != 0 || memcmp(data + 8, "WEBPVP8", 7) != 0)
        return (sf_image_size){0};
    if (data[15] == 'X')
        return (sf_image_size){little(data + 24, 3) + 1, little(data + 27, 3) + 1};
    if (data[15] == 'L')
        return (sf_image_size){(little(data + 21, 4) & 0x3fff) + 1,
                               (little(data + 21, 4) >> 14 & 0x3fff) + 1};
    return (sf_image_size){little(data + 26, 2) & 0x3fff, little(data + 28, 2) & 0x3fff};
}

sf_image_size_result sf_image_size_read(const uint8_t *data, size_t bytes, sf_image_size *size)
{
    if (bytes < HEAD_BYTES)
        return SF_IMAGE_SIZE_LATER;
    sf_image_size_result result = SF_IMAGE_SIZE_FOUND;
    if (data[0] == 0xff && data[1] == 0xd8)
        result = read_jpeg(data, bytes, size);
    else
        *size = read_head(data);
    return result == SF_IMAGE_SIZE_FOUND && !(size->width && size->height) ? SF_IMAGE_SIZE_NONE
                                                                           : result;
}
