/* Reads an image's size from its header, without decoding it. Any thread may call this. */
#ifndef SF_IO_FORMATS_VALUES_IMAGE_SIZE_H
#define SF_IO_FORMATS_VALUES_IMAGE_SIZE_H

#include "io/base/base.h"

typedef enum {
    SF_IMAGE_SIZE_FOUND,
    SF_IMAGE_SIZE_LATER, /* the bytes end before the size */
    SF_IMAGE_SIZE_NONE,  /* they are no JPEG, PNG, WebP or GIF */
} sf_image_size_result;

typedef struct {
    uint32_t width, height;
} sf_image_size;

/** `data` may be any first part of the file. */
sf_image_size_result sf_image_size_read(const uint8_t *data, size_t bytes, sf_image_size *size);

#endif
