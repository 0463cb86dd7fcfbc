/* Reads a plain tar from its start, from a file or a pipe. The calls block. */
#ifndef SF_IO_FORMATS_TAR_TAR_STREAM_H
#define SF_IO_FORMATS_TAR_TAR_STREAM_H

#include "io/formats/tar/tar.h"

/** Start with (sf_tar_stream){.fd = fd}. sf_tar_stream_clear() frees it, but leaves `fd` open. */
typedef struct {
    int fd;          /* at the tar's start */
    uint64_t offset; /* of the next byte from it */
    sf_view view;
    uint8_t *headers;
    size_t capacity;
    sf_tar tar;
} sf_tar_stream;

/** Read the next member, whose name is valid until the next call. It fails if a sample's member is
 * not a plain file. Returns SF_TAR_MEMBER, SF_TAR_END or a negative cause. */
int sf_tar_stream_next(sf_tar_stream *stream, sf_member *member, sf_failure *failure);
/** Read the next `bytes` of the latest member's data. Returns 0 or a negative cause. */
int sf_tar_stream_read(sf_tar_stream *stream, void *data, size_t bytes, sf_failure *failure);
void sf_tar_stream_clear(sf_tar_stream *stream);

#endif
