#include "io/formats/tar/tar_stream.h"

#include "io/base/fs.h"
#include "io/base/vector.h"
#include "io/formats/sniff.h"
#include "io/formats/tar/naming.h"
#include "io/formats/tar/padding.h"

#include <errno.h>

/* Returns how many bytes there were, or -1. */
static ssize_t read_some(sf_tar_stream *stream, uint8_t *data, size_t bytes)
{
    size_t got = 0;
    ssize_t count = 0;
    while (got < bytes && (count = read(stream->fd, data + got, bytes - got)) > 0)
        got += (size_t)count;
    stream->offset += got;
    return count < 0 ? -1 : (ssize_t)got;
}

static int fail_truncated(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_DATA, "it is truncated, or no tar");
}

int sf_tar_stream_read(sf_tar_stream *stream, void *data, size_t bytes, sf_failure *failure)
{
    ssize_t got = read_some(stream, data, bytes);
    if (got < 0)
        return sf_fail_errno(failure, errno, "cannot be read");
    return (size_t)got == bytes ? 0 : fail_truncated(failure);
}

static int skip_to(sf_tar_stream *stream, uint64_t offset, sf_failure *failure)
{
    uint8_t ignored[4096];
    int rc = 0;
    if (offset > stream->offset + sizeof ignored &&
        lseek(stream->fd, (off_t)(offset - stream->offset), SEEK_CUR) >= 0)
        stream->offset = offset;
    while (rc == 0 && stream->offset < offset)
        rc = sf_tar_stream_read(stream, ignored, sf_min(sizeof ignored, offset - stream->offset),
                                failure);
    return rc;
}

/* Read the range that the parser needs. It asks for an extension together with its header, which
 * the view already has and keeps. Returns 0 or a negative cause. */
static int supply(sf_tar_stream *stream, sf_range need, sf_failure *failure)
{
    size_t kept = need.offset == stream->view.offset ? stream->view.bytes : 0;
    if (!sf_vector_reserve(&stream->headers, &stream->capacity, need.bytes, 1))
        return sf_fail_memory(failure);
    int rc = skip_to(stream, need.offset, failure);
    ssize_t got = rc < 0 ? 0 : read_some(stream, stream->headers + kept, need.bytes - kept);
    if (rc < 0 || got < 0)
        return rc < 0 ? rc : sf_fail_errno(failure, errno, "cannot be read");
    stream->view = (sf_view){stream->headers, need.offset, kept + (size_t)got};
    bool lacks_header = need.offset == 0 &&
                        !(stream->view.bytes >= SF_TAR_BLOCK && sf_tar_is_header(stream->headers));
    sf_compression compression =
        lacks_header ? sf_sniff_magic(stream->headers, stream->view.bytes).compression
                     : SF_COMPRESSION_NONE;
    if (compression)
        return sf_fail(failure, SF_CAUSE_DATA, "it is compressed with %s; decompress it first",
                       sf_compression_name(compression));
    if (lacks_header && stream->view.bytes >= 2 && memcmp(stream->headers, "{\"", 2) == 0)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "it is JSON Lines, whose rows are samples already; save it as a file, which "
                       "a loader reads as it is");
    if (stream->view.bytes == need.bytes)
        return 0;
    if (!stream->tar.closed || stream->view.bytes > 0)
        return fail_truncated(failure);
    stream->tar.end = need.offset;
    return 0;
}

static int check_padding(const sf_tar_stream *stream, sf_failure *failure)
{
    off_t position = lseek(stream->fd, 0, SEEK_CUR);
    if (position < 0)
        return sf_padding_judge(stream->tar.zeros, stream->tar.archive_start, false, failure);
    uint64_t origin = (uint64_t)position - stream->offset;
    sf_padding_check check;
    sf_padding_check_init(&check, &stream->tar);
    uint8_t *data = NULL;
    size_t capacity = 0;
    sf_view view = {0};
    sf_range need;
    int rc;
    while ((rc = sf_padding_check_run(&check, &view, &need, failure)) == SF_TAR_NEED) {
        if (!sf_vector_reserve(&data, &capacity, need.bytes, 1) ||
            !sf_fs_read_at(stream->fd, data, need.bytes, origin + need.offset)) {
            rc = sf_fail_errno(failure, errno, "cannot be read");
            break;
        }
        view = (sf_view){data, need.offset, need.bytes};
    }
    free(data);
    return rc;
}

/* Returns what sf_tar_stream_next() does, or 0 if there is no result yet. */
static int step(sf_tar_stream *stream, sf_member *member, sf_failure *failure)
{
    sf_tar *tar = &stream->tar;
    int rc = sf_tar_next(tar, &stream->view, member, failure);
    if (rc == SF_TAR_ZEROS)
        return check_padding(stream, failure);
    return rc == SF_TAR_NEED ? supply(stream, tar->need, failure) : rc;
}

int sf_tar_stream_next(sf_tar_stream *stream, sf_member *member, sf_failure *failure)
{
    if (!stream->tar.end)
        sf_tar_init(&stream->tar, 0, INT64_MAX, true);
    stream->tar.reports_zeros = true;
    int rc;
    while ((rc = step(stream, member, failure)) == 0) {
    }
    if (rc == SF_TAR_MEMBER && member->type != SF_MEMBER_FILE && sf_member_key_bytes(member))
        return sf_fail(failure, SF_CAUSE_DATA,
                       "'%.*s' is a link or a sparse file; unpack the tar, and pack the folder",
                       (int)sf_min(member->name_bytes, 200), member->name);
    return rc;
}

void sf_tar_stream_clear(sf_tar_stream *stream)
{
    free(stream->headers);
    stream->headers = NULL;
}
