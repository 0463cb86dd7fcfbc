#include "io/codecs/codec.h"

#include <stdlib.h>
#include <zstd.h>
#include <zstd_errors.h>

typedef struct {
    sf_codec codec;
    ZSTD_DCtx *context;
    bool in_frame;
} zstd_codec;

static int fail(size_t code, sf_failure *failure)
{
    if (ZSTD_getErrorCode(code) == ZSTD_error_memory_allocation)
        return sf_fail_memory(failure);
    if (ZSTD_getErrorCode(code) == ZSTD_error_frameParameter_windowTooLarge)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "its zstd window is above the limit of 128 MiB, which each lane would need; "
                       "compress it without --long");
    return sf_codec_fail_damaged(SF_COMPRESSION_ZSTD, ZSTD_getErrorName(code), failure);
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    zstd_codec *self = SF_CONTAINER(codec, zstd_codec, codec);
    while (io->out_bytes > 0) {
        if (!self->in_frame)
            sf_codec_skip_zeros(io);
        if (!self->in_frame && io->in_bytes == 0)
            return io->is_last ? SF_CODEC_END : 0;
        ZSTD_inBuffer in = {io->in, io->in_bytes, 0};
        ZSTD_outBuffer out = {io->out, io->out_bytes, 0};
        size_t code = ZSTD_decompressStream(self->context, &out, &in);
        if (ZSTD_isError(code))
            return fail(code, failure);
        sf_codec_advance(io, in.pos, out.pos);
        sf_codec_count(codec, out.pos, code == 0);
        self->in_frame = code != 0;
        if (!self->in_frame)
            return SF_CODEC_FRAME_END;
        if (io->in_bytes == 0 && io->out_bytes > 0)
            return io->is_last ? sf_codec_fail_truncated(codec, SF_COMPRESSION_ZSTD, failure) : 0;
    }
    return 0;
}

static void close_codec(sf_codec *codec)
{
    zstd_codec *self = SF_CONTAINER(codec, zstd_codec, codec);
    ZSTD_freeDCtx(self->context);
    free(self);
}

sf_codec *sf_codec_open_zstd(void)
{
    zstd_codec *self = malloc(sizeof *self);
    if (self)
        *self = (zstd_codec){{run, close_codec, 0}, ZSTD_createDCtx(), false};
    if (self && self->context)
        return &self->codec;
    free(self);
    return NULL;
}
