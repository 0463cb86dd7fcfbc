/* bzip2, through libbz2. */
#include "io/codecs/codec.h"

#include <bzlib.h>
#include <limits.h>
#include <stdlib.h>

typedef struct {
    sf_codec codec;
    bz_stream stream;
    bool in_stream; /* `stream` is initialised */
} bzip2_codec;

static int fail(int code, sf_failure *failure)
{
    if (code == BZ_MEM_ERROR)
        return sf_fail_memory(failure);
    return sf_codec_fail_damaged(SF_COMPRESSION_BZIP2,
                                 code == BZ_DATA_ERROR_MAGIC
                                     ? "its header is invalid"
                                     : "it cannot be decoded, or fails its CRC",
                                 failure);
}

/* libbz2 does not say where a block has passed its CRC, so a whole stream counts as one frame. */
static int step(bzip2_codec *self, sf_codec_io *io)
{
    bz_stream *stream = &self->stream;
    unsigned in_bytes = (unsigned)sf_min(io->in_bytes, UINT_MAX);
    unsigned out_bytes = (unsigned)sf_min(io->out_bytes, UINT_MAX);
    stream->next_in = (char *)io->in;
    stream->avail_in = in_bytes;
    stream->next_out = (char *)io->out;
    stream->avail_out = out_bytes;
    int code = BZ2_bzDecompress(stream);
    size_t written = out_bytes - stream->avail_out;
    sf_codec_advance(io, in_bytes - stream->avail_in, written);
    sf_codec_count(&self->codec, written, code == BZ_STREAM_END);
    return code;
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    bzip2_codec *self = SF_CONTAINER(codec, bzip2_codec, codec);
    while (io->out_bytes > 0) {
        if (!self->in_stream) {
            sf_codec_skip_zeros(io);
            if (io->in_bytes == 0)
                return io->is_last ? SF_CODEC_END : 0;
            if (*io->in != 'B')
                return sf_codec_fail_damaged(SF_COMPRESSION_BZIP2, "other bytes follow it",
                                             failure);
            if (BZ2_bzDecompressInit(&self->stream, 0, 0) != BZ_OK)
                return sf_fail_memory(failure);
            self->in_stream = true;
        }
        int code = step(self, io);
        if (code == BZ_STREAM_END) {
            BZ2_bzDecompressEnd(&self->stream);
            self->in_stream = false;
            return SF_CODEC_FRAME_END;
        }
        if (code != BZ_OK)
            return fail(code, failure);
        if (io->in_bytes == 0 && io->out_bytes > 0)
            return io->is_last ? sf_codec_fail_truncated(codec, SF_COMPRESSION_BZIP2, failure) : 0;
    }
    return 0;
}

static void close_codec(sf_codec *codec)
{
    bzip2_codec *self = SF_CONTAINER(codec, bzip2_codec, codec);
    if (self->in_stream)
        BZ2_bzDecompressEnd(&self->stream);
    free(self);
}

sf_codec *sf_codec_open_bzip2(void)
{
    bzip2_codec *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (bzip2_codec){.codec = {run, close_codec, 0}};
    return &self->codec;
}
