/* Decompressors that are pushed their input. Each reads any number of frames or members in a row,
 * and zeros after them, which tar pads its output with. One thread at a time may use a codec. */
#ifndef SF_IO_CODECS_CODEC_H
#define SF_IO_CODECS_CODEC_H

#include "io/formats/sniff.h"

/** A run moves both pointers past what it has taken and written. */
typedef struct {
    const uint8_t *in;
    size_t in_bytes;
    bool is_last; /* no input follows this */
    uint8_t *out;
    size_t out_bytes;
} sf_codec_io;

enum {
    SF_CODEC_END = 1
};

typedef struct sf_codec {
    /** Go on until the output is full or more input is needed. Returns 0, SF_CODEC_END after the
     * last byte, or a negative cause. */
    int (*run)(struct sf_codec *codec, sf_codec_io *io, sf_failure *failure);
    void (*close)(struct sf_codec *codec);
    /** The latest bytes of output, whose frame has not passed its check yet. After a failure any of
     * them may be wrong. A frame that is only cut short leaves none. */
    uint64_t unchecked_bytes;
} sf_codec;

/* Each returns NULL if the system refuses. */
sf_codec *sf_codec_open_gzip(void);
sf_codec *sf_codec_open_zstd(void);
sf_codec *sf_codec_open_xz(void);
sf_codec *sf_codec_open_libarchive(sf_format format);
/** Takes over `inner`, which may be NULL. Where that meets damage, this one gives the same bytes
 * however its input and output are divided, and ends them as a tar that is cut short. The run that
 * returns SF_CODEC_END then sets a failure with SF_CLASS_DAMAGE. */
sf_codec *sf_codec_open_fixed_step(sf_codec *inner);

static inline sf_codec *sf_codec_open(sf_format format)
{
    if (format == SF_FORMAT_GZIP)
        return sf_codec_open_gzip();
    if (format == SF_FORMAT_XZ)
        return sf_codec_open_xz();
    return format == SF_FORMAT_ZSTD ? sf_codec_open_zstd() : sf_codec_open_libarchive(format);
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

static inline int sf_codec_fail_truncated(sf_codec *codec, sf_format format, sf_failure *failure)
{
    codec->unchecked_bytes = 0;
    return sf_fail_damage(failure, "truncated: it ends in the middle of its %s data",
                          sf_format_name(format));
}

static inline int sf_codec_fail_damaged(sf_format format, const char *how, sf_failure *failure)
{
    return sf_fail_damage(failure, "damaged %s data: %s", sf_format_name(format), how);
}

#endif
