/* What it takes to decode some consecutive rows of one row group. */
#ifndef SF_IO_FORMATS_PARQUET_SLICE_H
#define SF_IO_FORMATS_PARQUET_SLICE_H

#include "io/base/range.h"

/** The codecs, with the format's numbers. A kept chunk never has LZO, or a number beyond these. */
typedef enum {
    SF_PARQUET_UNCOMPRESSED,
    SF_PARQUET_SNAPPY,
    SF_PARQUET_GZIP,
    SF_PARQUET_LZO,
    SF_PARQUET_BROTLI,
    SF_PARQUET_LZ4, /* in Hadoop's frames, or from some writers without them */
    SF_PARQUET_ZSTD,
    SF_PARQUET_LZ4_RAW,
} sf_parquet_codec;

/** The part of one leaf's chunk that a slice needs. Its ranges lie within the file. */
typedef struct {
    /* Whole pages, with their headers. If these start the chunk, the first may be a dictionary. */
    sf_range pages;
    /* Where the dictionary page lies if it is not among `pages`, and otherwise empty. */
    sf_range dictionary;
    uint64_t skip_rows; /* that `pages` has before the slice's first; more may follow its last */
    uint64_t values;    /* in `pages`, with nulls, if those are the whole chunk; otherwise 0 */
    uint8_t codec;      /* an sf_parquet_codec */
    /* The pages probably use `dictionary`. If this is false, fetch it only if a decoder asks. */
    bool needs_dictionary;
} sf_parquet_part;

typedef struct {
    uint64_t first_row; /* in the file */
    uint64_t rows;      /* positive */
    uint32_t group;     /* counts the footer's row groups, with the empty ones */
    /* An estimate of the records' size. Values that a dictionary repeats can make them larger. */
    uint64_t decoded_bytes;
    const sf_parquet_part *parts; /* one for each leaf of the schema */
} sf_parquet_slice;

#endif
