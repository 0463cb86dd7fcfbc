/* Reads a plain tar from its start, from a file or a pipe, with calls that wait. */
#ifndef SF_IO_FORMATS_TAR_TAR_STREAM_H
#define SF_IO_FORMATS_TAR_TAR_STREAM_H

#include "io/formats/tar/tar.h"

/** Zero it and set the first; sf_tar_stream_clear() frees the rest. */
typedef struct {
    int fd;          /* at the tar's start */
    uint64_t offset; /* of the next byte from it */
    sf_view view;
    uint8_t *headers;
    size_t capacity;
    sf_tar tar;
} sf_tar_stream;

/** The next member, whose name is valid until the next call. One that belongs to a sample is a
 * plain file. Returns SF_TAR_MEMBER, SF_TAR_END or a negative cause. */
int sf_tar_stream_next(sf_tar_stream *stream, sf_member *member, sf_failure *failure);
/** Go on reading that member's data. */
int sf_tar_stream_read(sf_tar_stream *stream, void *data, size_t bytes, sf_failure *failure);
void sf_tar_stream_clear(sf_tar_stream *stream);

#endif
