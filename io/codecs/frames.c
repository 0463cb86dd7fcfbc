/* Joins a format's frames into one stream, notes where they start, and can start at one of them.
 *
 *     ... previous frame | frame ...
 *         |<-- tail ---->^ stored
 *
 * A frame's check covers the tail, which the codec has always read by the time that it gets to the
 * frame. The tail has the previous frame's checksum, so it differs if the file was written anew. */
#include "io/codecs/codec.h"

#include <endian.h>
#include <isa-l/crc.h>

enum {
    TAIL_BYTES = 64,
    BLOCK_BYTES = 512, /* Input starts at a multiple of this, since the disk cache keeps blocks. */
};

typedef struct {
    sf_codec codec, *inner;
    sf_frame_start start;
    bool has_started; /* The input has reached `start`, and fits its check. */
    sf_frames *passed;
    uint64_t stored, decoded; /* how far the codec has read and written */
    uint64_t frame_decoded;   /* where the current frame starts */
    uint8_t tail[TAIL_BYTES]; /* the input before `stored`, with zeros before the file's start */
} frames_codec;

uint64_t sf_codec_input_start(sf_frame_start start)
{
    return (start.stored - sf_min(start.stored, TAIL_BYTES)) / BLOCK_BYTES * BLOCK_BYTES;
}

static void note_input(frames_codec *self, const uint8_t *data, size_t bytes)
{
    size_t added = sf_min(bytes, TAIL_BYTES);
    if (added == 0)
        return;
    memmove(self->tail, self->tail + added, TAIL_BYTES - added);
    memcpy(self->tail + TAIL_BYTES - added, data + bytes - added, added);
    self->stored += bytes;
}

static sf_frame_start frame_here(const frames_codec *self)
{
    const uint64_t offsets[] = {htole64(self->stored), htole64(self->decoded)};
    uint32_t check = crc32_gzip_refl(0, (const uint8_t *)offsets, sizeof offsets);
    return (sf_frame_start){self->stored, self->decoded,
                            crc32_gzip_refl(check, self->tail, TAIL_BYTES)};
}

/* Read up to the first frame. Returns 0 or SF_CODEC_WRONG_START. */
static int approach_start(frames_codec *self, sf_codec_io *io)
{
    size_t bytes = sf_min(io->in_bytes, self->start.stored - self->stored);
    note_input(self, io->in, bytes);
    sf_codec_advance(io, bytes, 0);
    if (self->stored < self->start.stored)
        return io->is_last ? SF_CODEC_WRONG_START : 0;
    self->has_started = frame_here(self).check == self->start.check;
    return self->has_started ? 0 : SF_CODEC_WRONG_START;
}

static bool end_frame(frames_codec *self)
{
    bool is_kept =
        self->decoded / SF_FRAME_SPACING_BYTES > self->frame_decoded / SF_FRAME_SPACING_BYTES;
    self->frame_decoded = self->decoded;
    return !is_kept || !self->passed || sf_frames_add(self->passed, frame_here(self));
}

static int run(sf_codec *codec, sf_codec_io *io, sf_failure *failure)
{
    frames_codec *self = SF_CONTAINER(codec, frames_codec, codec);
    int rc = self->has_started ? 0 : approach_start(self, io);
    while (self->has_started) {
        sf_codec_io before = *io;
        rc = self->inner->run(self->inner, io, failure);
        note_input(self, before.in, before.in_bytes - io->in_bytes);
        self->decoded += before.out_bytes - io->out_bytes;
        codec->unchecked_bytes = self->inner->unchecked_bytes;
        if (rc != SF_CODEC_FRAME_END)
            break;
        if (!end_frame(self))
            return sf_fail_memory(failure);
    }
    return rc;
}

static void close_codec(sf_codec *codec)
{
    frames_codec *self = SF_CONTAINER(codec, frames_codec, codec);
    self->inner->close(self->inner);
    free(self);
}

sf_codec *sf_codec_open_at(sf_compression compression, sf_frame_start start, sf_frames *passed)
{
    static sf_codec *(*const openers[])(void) = {
        [SF_COMPRESSION_GZIP] = sf_codec_open_gzip,   [SF_COMPRESSION_ZSTD] = sf_codec_open_zstd,
        [SF_COMPRESSION_BZIP2] = sf_codec_open_bzip2, [SF_COMPRESSION_XZ] = sf_codec_open_xz,
        [SF_COMPRESSION_LZ4] = sf_codec_open_lz4,
    };
    frames_codec *self = malloc(sizeof *self);
    sf_codec *inner = self ? openers[compression]() : NULL;
    if (!inner) {
        free(self);
        return NULL;
    }
    *self = (frames_codec){.codec = {run, close_codec, 0},
                           .inner = inner,
                           .start = start,
                           .has_started = start.stored == 0,
                           .passed = passed,
                           .stored = sf_codec_input_start(start),
                           .decoded = start.decoded,
                           .frame_decoded = start.decoded};
    return &self->codec;
}
