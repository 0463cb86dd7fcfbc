/* lz4, through liblz4. Its frame interface reads ordinary and skippable frames, but not the legacy
 * frames of `lz4 -l`, which this file takes apart:
 *
 *   magic | size | block | size | block | ...
 *
 * The magic and the sizes are words of 4 bytes. A legacy frame has no checksum and no end mark. It
 * ends with the file, or at a word that cannot be a block's size, such as the next magic. */
#include "io/codecs/codec.h"

#include "io/base/vector.h"

#include <lz4.h>
#include <lz4frame.h>

#define LEGACY_MAGIC UINT32_C(0x184c2102)
#define FRAME_MAGIC UINT32_C(0x184d2204)
#define SKIPPABLE_MAGIC UINT32_C(0x184d2a50) /* with any value in the low 4 bits */

enum {
    WORD_BYTES = 4,
    LEGACY_BLOCK_BYTES = 8 << 20, /* the most that a block decodes to */
};

typedef struct {
    sf_codec codec;
    enum {
        BETWEEN_FRAMES,
        IN_FRAME,
        BEFORE_LEGACY_BLOCK,
        IN_LEGACY_BLOCK,
        AFTER_LEGACY_BLOCK, /* its output is being handed over */
    } state;
    LZ4F_dctx *context;

    uint8_t *input; /* collects a word, or a legacy block */
    size_t input_bytes, input_capacity, block_bytes;
    uint8_t *output; /* of a legacy block */
    size_t output_bytes, handed_bytes;
} lz4_codec;

/* A step returns 0 to go on, a result for run(), or this. */
enum {
    NEEDS_INPUT = SF_CODEC_FRAME_END + 1
};

static int fail(const char *how, sf_failure *failure)
{
    return sf_codec_fail_damaged(SF_COMPRESSION_LZ4, how, failure);
}

/* Collect input until there are `bytes` of it. */
static int collect(lz4_codec *self, sf_codec_io *io, size_t bytes, sf_failure *failure)
{
    if (!sf_vector_reserve(&self->input, &self->input_capacity, bytes, 1))
        return sf_fail_memory(failure);
    size_t taken = sf_min(io->in_bytes, bytes - self->input_bytes);
    if (taken > 0)
        memcpy(self->input + self->input_bytes, io->in, taken);
    sf_codec_advance(io, taken, 0);
    self->input_bytes += taken;
    if (self->input_bytes < bytes)
        return NEEDS_INPUT;
    self->input_bytes = 0;
    return 0;
}

static int read_frame(lz4_codec *self, sf_codec_io *io, sf_failure *failure)
{
    size_t taken = io->in_bytes;
    size_t written = io->out_bytes;
    size_t code = LZ4F_decompress(self->context, io->out, &written, io->in, &taken, NULL);
    if (LZ4F_isError(code)) {
        /* liblz4's stable interface tells its errors apart only by name. */
        const char *name = LZ4F_getErrorName(code);
        return strstr(name, "allocation") ? sf_fail_memory(failure) : fail(name, failure);
    }
    sf_codec_advance(io, taken, written);
    sf_codec_count(&self->codec, written, code == 0);
    self->state = code == 0 ? BETWEEN_FRAMES : IN_FRAME;
    if (code == 0)
        return SF_CODEC_FRAME_END;
    return io->in_bytes == 0 && io->out_bytes > 0 ? NEEDS_INPUT : 0;
}

/* Read a frame's magic, or the size of a legacy block. */
static int read_word(lz4_codec *self, sf_codec_io *io, sf_failure *failure)
{
    if (self->state == BETWEEN_FRAMES && self->input_bytes == 0)
        sf_codec_skip_zeros(io);
    int rc = collect(self, io, WORD_BYTES, failure);
    if (rc == NEEDS_INPUT && io->is_last && memcmp(self->input, "\0\0\0", self->input_bytes) == 0)
        return SF_CODEC_END;
    if (rc != 0)
        return rc;
    uint32_t word = 0;
    for (unsigned i = 0; i < WORD_BYTES; i++)
        word |= (uint32_t)self->input[i] << 8 * i;
    if (word == 0 || word == LEGACY_MAGIC) {
        self->state = word ? BEFORE_LEGACY_BLOCK : BETWEEN_FRAMES;
    } else if (word == FRAME_MAGIC || word >> 4 == SKIPPABLE_MAGIC >> 4) {
        sf_codec_io magic = {self->input, WORD_BYTES, false, io->out, 0};
        return read_frame(self, &magic, failure);
    } else if (self->state == BEFORE_LEGACY_BLOCK &&
               word <= LZ4_COMPRESSBOUND(LEGACY_BLOCK_BYTES)) {
        self->block_bytes = word;
        self->state = IN_LEGACY_BLOCK;
    } else {
        return fail("other bytes follow it", failure);
    }
    return 0;
}

static int read_legacy_block(lz4_codec *self, sf_codec_io *io, sf_failure *failure)
{
    int rc = collect(self, io, self->block_bytes, failure);
    if (rc != 0)
        return rc;
    if (!self->output && !(self->output = malloc(LEGACY_BLOCK_BYTES)))
        return sf_fail_memory(failure);
    int bytes = LZ4_decompress_safe((const char *)self->input, (char *)self->output,
                                    (int)self->block_bytes, LEGACY_BLOCK_BYTES);
    if (bytes < 0)
        return fail("a block cannot be decoded", failure);
    self->output_bytes = (size_t)bytes;
    self->handed_bytes = 0;
    self->state = AFTER_LEGACY_BLOCK;
    return 0;
}

static void hand_over_legacy_block(lz4_codec *self, sf_codec_io *io)
{
    size_t bytes = sf_min(io->out_bytes, self->output_bytes - self->handed_bytes);
    memcpy(io->out, self->output + self->handed_bytes, bytes);
    sf_codec_advance(io, 0, bytes);
    self->handed_bytes += bytes;
    if (self->handed_bytes == self->output_bytes)
        self->state = BEFORE_LEGACY_BLOCK;
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    lz4_codec *self = SF_CONTAINER(codec, lz4_codec, codec);
    int rc = 0;
    while (rc == 0 && io->out_bytes > 0) {
        if (self->state == IN_FRAME)
            rc = read_frame(self, io, failure);
        else if (self->state == IN_LEGACY_BLOCK)
            rc = read_legacy_block(self, io, failure);
        else if (self->state == AFTER_LEGACY_BLOCK)
            hand_over_legacy_block(self, io);
        else
            rc = read_word(self, io, failure);
    }
    if (rc == NEEDS_INPUT)
        return io->is_last ? sf_codec_fail_truncated(codec, SF_COMPRESSION_LZ4, failure) : 0;
    return rc;
}

static void close_codec(sf_codec *codec)
{
    lz4_codec *self = SF_CONTAINER(codec, lz4_codec, codec);
    LZ4F_freeDecompressionContext(self->context);
    free(self->input);
    free(self->output);
    free(self);
}

sf_codec *sf_codec_open_lz4(void)
{
    lz4_codec *self = malloc(sizeof *self);
    if (!self)
        return NULL;
    *self = (lz4_codec){.codec = {run, close_codec, 0}};
    if (!LZ4F_isError(LZ4F_createDecompressionContext(&self->context, LZ4F_VERSION)))
        return &self->codec;
    free(self);
    return NULL;
}
