/* Decompressors whose caller pushes their input. Each reads any number of frames in a row, and
 * skips zeros after a frame, since programs such as bsdtar pad their compressed output. A codec
 * keeps no pointer to its input. One thread at a time may use it. */
#ifndef SF_IO_CODECS_CODEC_H
#define SF_IO_CODECS_CODEC_H

#include "io/formats/frame.h"
#include "io/formats/sniff.h"

/** The buffers of a run, which moves both pointers past what it has read and written. */
typedef struct {
    const uint8_t *in;
    size_t in_bytes;
    bool is_last; /* no input follows this */
    uint8_t *out;
    size_t out_bytes;
} sf_codec_io;

enum {
    SF_CODEC_END = 1,
    SF_CODEC_WRONG_START, /* The input does not have the frame at which the codec was opened. */
    SF_CODEC_FRAME_END,   /* Only a format's own codec returns this; run it again to go on. */
};

typedef struct sf_codec {
    /** Go on until the output is full or more input is needed. Returns 0, SF_CODEC_END after the
     * last byte, SF_CODEC_WRONG_START before any output, or a negative cause. */
    int (*run)(struct sf_codec *codec, sf_codec_io *io, sf_failure *failure);
    void (*close)(struct sf_codec *codec);
    /** How many of the latest output bytes belong to a frame that has not passed its checksum yet.
     * After a failure, any of them may be wrong. It is 0 after a frame that is only truncated. */
    uint64_t unchecked_bytes;
} sf_codec;

/* The formats' own codecs, which stop after each frame. Each of these returns NULL if memory is
 * short. The codec's close() frees it. */
sf_codec *sf_codec_open_gzip(void);
sf_codec *sf_codec_open_zstd(void);
sf_codec *sf_codec_open_xz(void);
sf_codec *sf_codec_open_bzip2(void);
sf_codec *sf_codec_open_lz4(void);
/** Wrap `inner`, so that damage ends the output at the same byte however the input and output are
 * divided. It extends that output with bytes that no format takes for a clean end. The run that
 * returns SF_CODEC_END then also sets a failure with SF_CLASS_DAMAGE. The result owns `inner`.
 * Returns NULL, after closing `inner`, if that is NULL or memory is short. */
sf_codec *sf_codec_open_fixed_step(sf_codec *inner);

/** Open a codec whose output begins at the frame `start`. Its input must begin at
 * sf_codec_input_start(). If `passed` is not NULL, each run adds the frames that it gets to.
 * `compression` must not be SF_COMPRESSION_NONE. Returns NULL if memory is short. */
sf_codec *sf_codec_open_at(sf_compression compression, sf_frame_start start, sf_frames *passed);
uint64_t sf_codec_input_start(sf_frame_start start);

/** Open a codec for a whole file. */
static inline sf_codec *sf_codec_open(sf_compression compression)
{
    return sf_codec_open_at(compression, (sf_frame_start){0}, NULL);
}

static inline void sf_codec_advance(sf_codec_io *io, size_t taken, size_t written)
{
    io->in += taken;
    io->in_bytes -= taken;
    io->out += written;
    io->out_bytes -= written;
}

/** Count the output of a step, which may have ended a frame. */
static inline void sf_codec_count(sf_codec *codec, size_t written, bool ends_frame)
{
    codec->unchecked_bytes = ends_frame ? 0 : codec->unchecked_bytes + written;
}

static inline void sf_codec_skip_zeros(sf_codec_io *io)
{
    while (io->in_bytes > 0 && *io->in == 0)
        sf_codec_advance(io, 1, 0);
}

static inline int sf_codec_fail_truncated(sf_codec *codec, sf_compression compression,
                                          sf_failure *failure)
{
    codec->unchecked_bytes = 0;
    return sf_fail_damage(failure, "truncated: it ends in the middle of its %s data",
                          sf_compression_name(compression));
}

static inline int sf_codec_fail_damaged(sf_compression compression, const char *how,
                                        sf_failure *failure)
{
    return sf_fail_damage(failure, "damaged %s data: %s", sf_compression_name(compression), how);
}

#endif
