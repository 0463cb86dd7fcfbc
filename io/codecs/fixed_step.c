/* How much a decompressor has written when it meets damage depends on the sizes of its buffers,
 * which depend on timing and memory. The samples that are skipped must not. So this wrapper always
 * runs the inner codec on buffers of the same size. */
#include "io/codecs/codec.h"

#include <stdlib.h>

#define STEP_BYTES (64 * SF_KIB)
#define TAR_BLOCK_BYTES 512

typedef struct {
    sf_codec codec, *inner;
    sf_codec_io io;   /* of the inner codec */
    bool needs_input; /* The inner codec has used up its step of input. */
    size_t gathered;  /* bytes of the next step of input */
    size_t handed;    /* bytes of `output` that the caller has got; it is filled up to io.out */
    int result;
    sf_failure failure;
    uint8_t input[STEP_BYTES];
    uint8_t output[STEP_BYTES + 1];
} fixed_step_codec;

/* Turn damage into an end that no scan can take for a clean one. The output gets zeros up to a
 * whole block, and then one byte more. In a tar that is a header which is cut short, and in JSON
 * Lines it spoils the last line. */
static void cut_short(fixed_step_codec *self)
{
    size_t bytes = (size_t)(self->io.out - self->output);
    size_t marked_bytes = sf_round_up(bytes, TAR_BLOCK_BYTES) + 1;
    memset(self->output + bytes, 0, marked_bytes - bytes);
    self->output[marked_bytes - 1] = 0xff;
    self->io.out = self->output + marked_bytes;
    self->result = SF_CODEC_END;
    if (self->inner->unchecked_bytes > 0)
        self->codec.unchecked_bytes = self->inner->unchecked_bytes + marked_bytes - bytes;
}

/* Returns false if the step is not complete yet. */
static bool gather(fixed_step_codec *self, sf_codec_io *io)
{
    size_t bytes = sf_min(io->in_bytes, STEP_BYTES - self->gathered);
    if (bytes > 0)
        memcpy(self->input + self->gathered, io->in, bytes);
    sf_codec_advance(io, bytes, 0);
    self->gathered += bytes;
    if (self->gathered < STEP_BYTES && !io->is_last)
        return false;
    self->io.in = self->input;
    self->io.in_bytes = self->gathered;
    self->io.is_last = self->gathered == 0;
    self->gathered = 0;
    return true;
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    fixed_step_codec *self = SF_CONTAINER(codec, fixed_step_codec, codec);
    for (;;) {
        size_t bytes = sf_min((size_t)(self->io.out - self->output) - self->handed, io->out_bytes);
        memcpy(io->out, self->output + self->handed, bytes);
        sf_codec_advance(io, 0, bytes);
        self->handed += bytes;
        if (io->out_bytes == 0)
            return 0;
        if (self->result != 0) {
            *failure = self->failure;
            return self->result;
        }
        if (self->needs_input && !gather(self, io))
            return 0;
        if (self->io.out_bytes == 0) {
            self->io.out = self->output;
            self->io.out_bytes = STEP_BYTES;
            self->handed = 0;
        }
        self->result = self->inner->run(self->inner, &self->io, &self->failure);
        self->needs_input = self->io.out_bytes > 0;
        if (self->result < 0 && self->failure.error_class == SF_CLASS_DAMAGE)
            cut_short(self);
    }
}

static void close_codec(sf_codec *codec)
{
    fixed_step_codec *self = SF_CONTAINER(codec, fixed_step_codec, codec);
    self->inner->close(self->inner);
    free(self);
}

sf_codec *sf_codec_open_fixed_step(sf_codec *inner)
{
    fixed_step_codec *self = inner ? malloc(sizeof *self) : NULL;
    if (!self) {
        if (inner)
            inner->close(inner);
        return NULL;
    }
    memset(self, 0, offsetof(fixed_step_codec, input));
    self->codec = (sf_codec){run, close_codec, 0};
    self->inner = inner;
    self->io.out = self->output;
    self->needs_input = true;
    return &self->codec;
}
