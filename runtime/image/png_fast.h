/* The usual PNGs, with 8-bit grey or colour and no interlacing. libpng inflates row by row through
 * zlib, which takes most of its time. Here libdeflate does it in one call, and only the rows and
 * columns up to the crop's end are unfiltered. */
#ifndef SF_RUNTIME_IMAGE_PNG_FAST_H
#define SF_RUNTIME_IMAGE_PNG_FAST_H

#include "runtime/image/decode_context.h"

/** Returns false for any other PNG, and for one with any flaw. libpng then judges it. */
bool sf_png_read_fast(sf_decode_context *context, const uint8_t *data, size_t bytes);

#endif
