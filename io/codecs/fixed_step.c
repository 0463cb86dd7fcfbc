/* How much a decompressor has written when it meets damage depends on the sizes of its buffers, and
 * those on timing and memory. So this one always works in steps of the same size. */
#include "io/codecs/codec.h"
#include "io/formats/tar/tar.h"

#include <stdlib.h>

#define STEP_BYTES (64 * SF_KIB)

typedef struct {
    sf_codec codec, *inner;
    sf_codec_io io;  /* the inner one's */
    bool is_hungry;  /* it needs the next step of input */
    size_t gathered; /* of that step */
    size_t handed;   /* of the output, which ends at io.out */
    int result;
    sf_failure failure;
    uint8_t input[STEP_BYTES];
    uint8_t output[STEP_BYTES + 1];
} steady_codec;

/* Pad to a block and append 0xff, so that the tar reader sees truncation and not a clean end. */
static void cut_short(steady_codec *self)
{
    size_t bytes = (size_t)(self->io.out - self->output);
    size_t whole = sf_round_up(bytes, SF_TAR_BLOCK);
    memset(self->io.out, 0, whole - bytes);
    self->output[whole] = 0xff;
    self->io.out = self->output + whole + 1;
    self->result = SF_CODEC_END;
    if (self->inner->unchecked_bytes > 0)
        self->codec.unchecked_bytes = self->inner->unchecked_bytes + whole + 1 - bytes;
}

/* Returns false if the step is not complete yet. */
static bool gather(steady_codec *self, sf_codec_io *io)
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
    steady_codec *self = SF_CONTAINER(codec, steady_codec, codec);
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
        if (self->is_hungry && !gather(self, io))
            return 0;
        if (self->io.out_bytes == 0) {
            self->io.out = self->output;
            self->io.out_bytes = STEP_BYTES;
            self->handed = 0;
        }
        self->result = self->inner->run(self->inner, &self->io, &self->failure);
        self->is_hungry = self->io.out_bytes > 0;
        if (self->result < 0 && self->failure.error_class == SF_CLASS_DAMAGE)
            cut_short(self);
    }
}

static void close_codec(sf_codec *codec)
{
    steady_codec *self = SF_CONTAINER(codec, steady_codec, codec);
    self->inner->close(self->inner);
    free(self);
}

sf_codec *sf_codec_open_fixed_step(sf_codec *inner)
{
    steady_codec *self = inner ? malloc(sizeof *self) : NULL;
    if (!self) {
        if (inner)
            inner->close(inner);
        return NULL;
    }
    memset(self, 0, offsetof(steady_codec, input));
    self->codec = (sf_codec){run, close_codec, 0};
    self->inner = inner;
    self->io.out = self->output;
    self->is_hungry = true;
    return &self->codec;
}
