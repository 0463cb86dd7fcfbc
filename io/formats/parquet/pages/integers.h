/* Parquet's two packings of integers: the hybrid of runs and packed bits, which it calls RLE, and
 * DELTA_BINARY_PACKED. A reader borrows its bytes. Each function that returns a bool returns false
 * if the bytes are invalid or end too early. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_INTEGERS_H
#define SF_IO_FORMATS_PARQUET_PAGES_INTEGERS_H

#include "io/base/base.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Parquet's numbers are read in place");

static inline uint32_t sf_load_u32(const uint8_t *at)
{
    uint32_t number;
    memcpy(&number, at, sizeof number);
    return number;
}

static inline uint64_t sf_load_u64(const uint8_t *at)
{
    uint64_t number;
    memcpy(&number, at, sizeof number);
    return number;
}

typedef enum {
    SF_RUN_REPEATED,
    SF_RUN_PACKED,
    SF_RUN_PACKED_HIGH_FIRST, /* the deprecated BIT_PACKED encoding of levels */
} sf_rle_run;

typedef struct {
    const uint8_t *at, *end; /* `at` is the next run's header */
    uint32_t width;          /* in bits, at most 32 */
    sf_rle_run run;
    uint64_t left;         /* of the current run's numbers */
    uint32_t repeated;     /* the number of a repeated run */
    const uint8_t *packed; /* the start of a packed run */
    uint64_t bit;          /* the position in it */
} sf_rle_reader;

static inline sf_rle_reader sf_rle_open(const uint8_t *data, uint64_t bytes, uint32_t width)
{
    return (sf_rle_reader){.at = data, .end = data + bytes, .width = width};
}

/** Read bytes that are one packed run without a header. `width` must not be 0. */
static inline sf_rle_reader sf_rle_open_packed(const uint8_t *data, uint64_t bytes, uint32_t width,
                                               sf_rle_run run)
{
    sf_rle_reader reader = sf_rle_open(data + bytes, 0, width);
    reader.run = run;
    reader.left = bytes * 8 / width;
    reader.packed = data;
    return reader;
}

bool sf_rle_read(sf_rle_reader *reader, uint32_t *out, uint64_t count);
/** The width must be at most 8. */
bool sf_rle_read_bytes(sf_rle_reader *reader, uint8_t *out, uint64_t count);

static inline bool sf_rle_read_byte(sf_rle_reader *reader, uint8_t *out)
{
    if (reader->left == 0 || reader->run != SF_RUN_REPEATED)
        return sf_rle_read_bytes(reader, out, 1);
    reader->left--;
    *out = (uint8_t)reader->repeated;
    return true;
}

typedef struct {
    const uint8_t *at, *end; /* `at` follows the current miniblock */
    uint64_t miniblocks;     /* in a block */
    uint64_t miniblock_numbers;
    uint64_t unopened; /* the numbers after the current miniblock */
    uint64_t previous, min_delta;
    const uint8_t *widths; /* of the block's next miniblocks */
    uint64_t widths_left;
    uint64_t left; /* of the current miniblock's numbers */
    uint32_t width;
    const uint8_t *packed;
    uint64_t bit;
} sf_delta_reader;

bool sf_delta_open(sf_delta_reader *reader, const uint8_t *data, const uint8_t *end);
/** Numbers of 32 bits are the low halves of the results. */
bool sf_delta_read(sf_delta_reader *reader, uint64_t *out, uint64_t count);
/** Where the bytes after all the numbers start, or NULL if the numbers are invalid. */
const uint8_t *sf_delta_end(sf_delta_reader reader);

#endif
