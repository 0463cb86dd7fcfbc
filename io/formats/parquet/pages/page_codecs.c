#include "io/formats/parquet/pages/page_codecs.h"

#include "io/formats/parquet/pages/integers.h"

#include <assert.h>
#include <brotli/decode.h>
#include <isa-l/igzip_lib.h>
#include <lz4.h>
#include <snappy-c.h>
#include <stdlib.h>
#include <zstd.h>

typedef enum {
    DECOMPRESSED,
    DAMAGED,
    NO_MEMORY,
} outcome;

typedef struct {
    const uint8_t *in;
    size_t in_bytes;
    uint8_t *out;
    size_t out_bytes;
} transfer;

static outcome damaged_unless(bool is_sound)
{
    return is_sound ? DECOMPRESSED : DAMAGED;
}

static outcome run_snappy(sf_page_codecs *codecs, transfer page)
{
    (void)codecs;
    size_t bytes = page.out_bytes;
    snappy_status status =
        snappy_uncompress((const char *)page.in, page.in_bytes, (char *)page.out, &bytes);
    return damaged_unless(status == SNAPPY_OK && bytes == page.out_bytes);
}

static outcome run_gzip(sf_page_codecs *codecs, transfer page)
{
    if (!codecs->gzip)
        codecs->gzip = malloc(sizeof *codecs->gzip);
    struct inflate_state *state = codecs->gzip;
    if (!state)
        return NO_MEMORY;
    /* A page may have several members. */
    while (page.out_bytes > 0) {
        isal_inflate_init(state);
        state->crc_flag = ISAL_GZIP;
        state->next_in = (uint8_t *)page.in;
        state->avail_in = (uint32_t)page.in_bytes;
        state->next_out = page.out;
        state->avail_out = (uint32_t)page.out_bytes;
        if (isal_inflate(state) != ISAL_DECOMP_OK || state->block_state != ISAL_BLOCK_FINISH)
            return DAMAGED;
        page = (transfer){state->next_in, state->avail_in, state->next_out, state->avail_out};
    }
    return DECOMPRESSED;
}

static outcome run_brotli(sf_page_codecs *codecs, transfer page)
{
    (void)codecs;
    BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    if (!state)
        return NO_MEMORY;
    BrotliDecoderResult result = BrotliDecoderDecompressStream(state, &page.in_bytes, &page.in,
                                                               &page.out_bytes, &page.out, NULL);
    BrotliDecoderErrorCode code = BrotliDecoderGetErrorCode(state);
    BrotliDecoderDestroyInstance(state);
    if (code >= BROTLI_DECODER_ERROR_ALLOC_BLOCK_TYPE_TREES &&
        code <= BROTLI_DECODER_ERROR_ALLOC_CONTEXT_MODES)
        return NO_MEMORY;
    return damaged_unless(result == BROTLI_DECODER_RESULT_SUCCESS && page.out_bytes == 0);
}

static outcome run_zstd(sf_page_codecs *codecs, transfer page)
{
    if (!codecs->zstd)
        codecs->zstd = ZSTD_createDCtx();
    if (!codecs->zstd)
        return NO_MEMORY;
    return damaged_unless(ZSTD_decompressDCtx(codecs->zstd, page.out, page.out_bytes, page.in,
                                              page.in_bytes) == page.out_bytes);
}

static outcome run_lz4_raw(sf_page_codecs *codecs, transfer page)
{
    (void)codecs;
    int bytes = LZ4_decompress_safe((const char *)page.in, (char *)page.out, (int)page.in_bytes,
                                    (int)page.out_bytes);
    return damaged_unless(bytes == (int)page.out_bytes);
}

/* Hadoop puts both sizes before each block. Other writers used the same codec number for one bare
 * block, and only trying tells the two apart. */
static outcome run_lz4(sf_page_codecs *codecs, transfer page)
{
    transfer rest = page;
    while (rest.in_bytes >= 8) {
        transfer block = {rest.in + 8, __builtin_bswap32(sf_load_u32(rest.in + 4)), rest.out,
                          __builtin_bswap32(sf_load_u32(rest.in))};
        if (block.in_bytes > rest.in_bytes - 8 || block.out_bytes > rest.out_bytes ||
            run_lz4_raw(codecs, block) != DECOMPRESSED)
            break;
        rest = (transfer){block.in + block.in_bytes, rest.in_bytes - 8 - block.in_bytes,
                          block.out + block.out_bytes, rest.out_bytes - block.out_bytes};
    }
    return rest.out_bytes == 0 ? DECOMPRESSED : run_lz4_raw(codecs, page);
}

static const struct {
    const char *name;
    outcome (*run)(sf_page_codecs *codecs, transfer page);
    uint32_t max_ratio; /* that the codec's format allows, rounded up */
} CODECS[] = {
    [SF_PARQUET_SNAPPY] = {"Snappy", run_snappy, 22},
    [SF_PARQUET_GZIP] = {"gzip", run_gzip, 1032},
    [SF_PARQUET_BROTLI] = {"Brotli", run_brotli, UINT32_MAX},
    [SF_PARQUET_LZ4] = {"LZ4", run_lz4, 255},
    [SF_PARQUET_ZSTD] = {"zstd", run_zstd, 32768},
    [SF_PARQUET_LZ4_RAW] = {"LZ4", run_lz4_raw, 255},
};

bool sf_page_codec_can_give(sf_parquet_codec codec, uint32_t in_bytes, uint32_t out_bytes)
{
    return out_bytes <= (uint64_t)in_bytes * CODECS[codec].max_ratio;
}

int sf_page_decompress(sf_page_codecs *codecs, sf_parquet_codec codec, const uint8_t *in,
                       uint64_t in_bytes, uint8_t *out, uint64_t out_bytes, sf_failure *failure)
{
    assert(codec < SF_COUNT(CODECS) && CODECS[codec].run);
    /* Writers store nothing at all for a v2 page whose values are all null. */
    if (out_bytes == 0)
        return 0;
    outcome result = CODECS[codec].run(codecs, (transfer){in, in_bytes, out, out_bytes});
    if (result == NO_MEMORY)
        return sf_fail_memory(failure);
    if (result == DAMAGED)
        return sf_fail_damage(failure, "damaged %s data", CODECS[codec].name);
    return 0;
}

void sf_page_codecs_free(sf_page_codecs *codecs)
{
    ZSTD_freeDCtx(codecs->zstd);
    free(codecs->gzip);
    *codecs = (sf_page_codecs){0};
}
