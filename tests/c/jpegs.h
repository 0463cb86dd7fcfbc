/* JPEGs in memory. */
#ifndef SF_TESTS_JPEGS_H
#define SF_TESTS_JPEGS_H

#include "tests/c/support.h"

#include <jpeglib.h>

/** From malloc. Its red is `shade` all over, and the rest is noise of that strength. */
static inline uint8_t *make_jpeg(unsigned width, unsigned height, uint8_t shade, unsigned noise,
                                 size_t *bytes)
{
    struct jpeg_compress_struct jpeg;
    struct jpeg_error_mgr errors;
    uint8_t *data = NULL, row[3 * 1024];
    unsigned long size = 0;
    rng random = {shade};
    jpeg.err = jpeg_std_error(&errors);
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &data, &size);
    jpeg.image_width = width;
    jpeg.image_height = height;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 95, TRUE);
    if (shade % 4 == 3)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    while (jpeg.next_scanline < height) {
        for (size_t i = 0; i < 3 * (size_t)width; i++)
            row[i] = i % 3 ? (uint8_t)rng_below(&random, noise + 1) : shade;
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){row}, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    *bytes = size;
    return data;
}

#endif
