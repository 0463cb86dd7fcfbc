/* Decompresses whole pages, through each codec's library. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_PAGE_CODECS_H
#define SF_IO_FORMATS_PARQUET_PAGES_PAGE_CODECS_H

#include "io/base/failure.h"
#include "io/formats/parquet/slice.h"

/** The libraries' states, which are made when first needed. All zero is empty. */
typedef struct {
    struct ZSTD_DCtx_s *zstd;
    struct inflate_state *gzip;
} sf_page_codecs;

/* A codec that is passed to these functions must be a supported one that compresses. */

/** Whether any in_bytes of this codec decompress to so many bytes. */
bool sf_page_codec_can_give(sf_parquet_codec codec, uint32_t in_bytes, uint32_t out_bytes);
/** Decompress to exactly out_bytes. Both sizes must be below 2 GiB. Returns 0, damage or
 * SF_CAUSE_SYSTEM. */
int sf_page_decompress(sf_page_codecs *codecs, sf_parquet_codec codec, const uint8_t *in,
                       uint64_t in_bytes, uint8_t *out, uint64_t out_bytes, sf_failure *failure);
void sf_page_codecs_free(sf_page_codecs *codecs);

#endif
