/* gzip, through ISA-L, which is twice as fast as zlib and checks the CRC. */
#include "io/codecs/codec.h"

#include <isa-l/igzip_lib.h>
#include <stdlib.h>

typedef struct {
    sf_codec codec;
    enum {
        BETWEEN_MEMBERS,
        IN_HEADER,
        IN_BODY
    } stage;
    /* isal_inflate() cannot resume a header that is split between two inputs. */
    struct isal_gzip_header header;
    struct inflate_state state;
} gzip_codec;

static const char *explain(int code)
{
    if (code == ISAL_INCORRECT_CHECKSUM)
        return "it fails its CRC";
    if (code == ISAL_INVALID_WRAPPER || code == ISAL_UNSUPPORTED_METHOD)
        return "a member's header is invalid";
    return "it cannot be inflated";
}

static int step(gzip_codec *self, sf_codec_io *io)
{
    struct inflate_state *state = &self->state;
    state->next_in = (uint8_t *)io->in;
    state->avail_in = (uint32_t)io->in_bytes;
    state->next_out = io->out;
    state->avail_out = (uint32_t)io->out_bytes;
    int code = self->stage == IN_HEADER ? isal_read_gzip_header(state, &self->header)
                                        : isal_inflate(state);
    size_t written = io->out_bytes - state->avail_out;
    sf_codec_advance(io, io->in_bytes - state->avail_in, written);
    sf_codec_count(&self->codec, written, code >= 0 && state->block_state == ISAL_BLOCK_FINISH);
    return code;
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    gzip_codec *self = SF_CONTAINER(codec, gzip_codec, codec);
    while (io->out_bytes > 0) {
        if (self->stage == BETWEEN_MEMBERS) {
            sf_codec_skip_zeros(io);
            if (io->in_bytes == 0)
                return io->is_last ? SF_CODEC_END : 0;
            if (*io->in != 0x1f)
                return sf_codec_fail_damaged(SF_COMPRESSION_GZIP, "other bytes follow it", failure);
            isal_inflate_reset(&self->state);
            self->state.crc_flag = ISAL_GZIP_NO_HDR_VER;
            self->header = (struct isal_gzip_header){0};
            self->stage = IN_HEADER;
        }
        int code = step(self, io);
        if (code < 0)
            return sf_codec_fail_damaged(SF_COMPRESSION_GZIP, explain(code), failure);
        if (self->stage == IN_HEADER && code == ISAL_DECOMP_OK) {
            self->stage = IN_BODY;
        } else if (self->state.block_state == ISAL_BLOCK_FINISH) {
            self->stage = BETWEEN_MEMBERS;
            return SF_CODEC_FRAME_END;
        } else if (io->in_bytes == 0 && io->out_bytes > 0) {
            return io->is_last ? sf_codec_fail_truncated(codec, SF_COMPRESSION_GZIP, failure) : 0;
        }
    }
    return 0;
}

static void close_codec(sf_codec *codec)
{
    free(SF_CONTAINER(codec, gzip_codec, codec));
}

sf_codec *sf_codec_open_gzip(void)
{
    gzip_codec *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    self->codec = (sf_codec){run, close_codec, 0};
    self->stage = BETWEEN_MEMBERS;
    isal_inflate_init(&self->state);
    return &self->codec;
}
