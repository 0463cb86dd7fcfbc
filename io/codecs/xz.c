/* xz, through liblzma, with a limit on the memory that a file can demand. */
#include "io/codecs/codec.h"

#include <lzma.h>
#include <stdlib.h>

#define MAX_MEMORY_BYTES (129 * SF_MIB)

typedef struct {
    sf_codec codec;
    lzma_stream stream;
    bool in_stream;
} xz_codec;

static int fail(lzma_ret code, sf_failure *failure)
{
    if (code == LZMA_MEM_ERROR)
        return sf_fail_memory(failure);
    if (code == LZMA_MEMLIMIT_ERROR)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "its xz window is above the limit of 128 MiB, which each lane would need; "
                       "compress it with one of xz's own levels");
    return sf_codec_fail_damaged(SF_COMPRESSION_XZ, "it cannot be decoded, or fails its check",
                                 failure);
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    xz_codec *self = SF_CONTAINER(codec, xz_codec, codec);
    lzma_stream *stream = &self->stream;
    while (io->out_bytes > 0) {
        lzma_ret code = LZMA_OK;
        if (!self->in_stream) {
            sf_codec_skip_zeros(io);
            if (io->in_bytes == 0)
                return io->is_last ? SF_CODEC_END : 0;
            if (*io->in != 0xfd)
                return sf_codec_fail_damaged(SF_COMPRESSION_XZ, "other bytes follow it", failure);
            code = lzma_stream_decoder(stream, MAX_MEMORY_BYTES, 0);
        }
        stream->next_in = io->in;
        stream->avail_in = io->in_bytes;
        stream->next_out = io->out;
        stream->avail_out = io->out_bytes;
        if (code == LZMA_OK)
            code = lzma_code(stream, LZMA_RUN);
        size_t written = io->out_bytes - stream->avail_out;
        sf_codec_advance(io, io->in_bytes - stream->avail_in, written);
        sf_codec_count(codec, written, code == LZMA_STREAM_END);
        if (code != LZMA_OK && code != LZMA_STREAM_END && code != LZMA_BUF_ERROR)
            return fail(code, failure);
        self->in_stream = code != LZMA_STREAM_END;
        if (!self->in_stream)
            return SF_CODEC_FRAME_END;
        if (io->in_bytes == 0 && io->out_bytes > 0)
            return io->is_last ? sf_codec_fail_truncated(codec, SF_COMPRESSION_XZ, failure) : 0;
    }
    return 0;
}

static void close_codec(sf_codec *codec)
{
    xz_codec *self = SF_CONTAINER(codec, xz_codec, codec);
    lzma_end(&self->stream);
    free(self);
}

sf_codec *sf_codec_open_xz(void)
{
    xz_codec *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (xz_codec){{run, close_codec, 0}, LZMA_STREAM_INIT, false};
    return &self->codec;
}
