/* What kind of file something is, by its first bytes or by its name. */
#ifndef SF_IO_FORMATS_SNIFF_H
#define SF_IO_FORMATS_SNIFF_H

#include "io/base/base.h"
#include "io/base/failure.h"

#define SF_FORMAT_HEAD_BYTES 512

typedef enum {
    SF_FORMAT_UNSEEN,
    SF_FORMAT_TAR, /* or anything that is not known to be something else */
    SF_FORMAT_GZIP,
    SF_FORMAT_ZSTD,
    SF_FORMAT_BZIP2,
    SF_FORMAT_XZ,
    SF_FORMAT_LZ4,
    /* No shards. */
    SF_FORMAT_EMPTY,
    SF_FORMAT_ZIP,
    SF_FORMAT_PARQUET,
    SF_FORMAT_LFS_POINTER,
    SF_FORMAT_PAGE,
    SF_FORMAT_TEXT,
} sf_format;

/** From a file's first SF_FORMAT_HEAD_BYTES, or all of a shorter one. */
sf_format sf_format_of(const uint8_t *head, size_t bytes);

static inline bool sf_format_is_compressed(sf_format format)
{
    return format >= SF_FORMAT_GZIP && format <= SF_FORMAT_LZ4;
}

/** Of a compressed format. */
const char *sf_format_name(sf_format format);

/** Refuse a format that is no shard's, with the cause and the remedy. */
int sf_format_check(sf_format format, bool from_pipe, sf_failure *failure);

/* By the ending of a file name, in either case. */
bool sf_name_is_shard(const char *name);
bool sf_name_is_compressed(const char *name);
/** A text file of URLs, or a wids file. */
bool sf_name_is_list(const char *name);

#endif
