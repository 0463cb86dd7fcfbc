/* Tells what kind of file something is, by its first bytes or by its name. Any thread may call
 * these functions. */
#ifndef SF_IO_FORMATS_SNIFF_H
#define SF_IO_FORMATS_SNIFF_H

#include "io/base/base.h"
#include "io/base/failure.h"

#define SF_SNIFF_BYTES 512

typedef enum {
    SF_COMPRESSION_NONE,
    SF_COMPRESSION_GZIP,
    SF_COMPRESSION_ZSTD,
    SF_COMPRESSION_BZIP2,
    SF_COMPRESSION_XZ,
    SF_COMPRESSION_LZ4,
} sf_compression;

/** What a file holds once it is decompressed. */
typedef enum {
    SF_CONTAINER_TAR,
    SF_CONTAINER_JSONL,
    SF_CONTAINER_PARQUET,
    /* These hold no shard. */
    SF_CONTAINER_EMPTY,
    SF_CONTAINER_ZIP,
    SF_CONTAINER_LFS_POINTER,
    SF_CONTAINER_PAGE,
    SF_CONTAINER_TEXT,
    SF_CONTAINER_UTF16,
    SF_CONTAINER_JSON_ARRAY,
    SF_CONTAINER_JSON_DOCUMENT, /* one object that is spread over several lines */
    SF_CONTAINER_WIDS,
    SF_CONTAINER_UNKNOWN, /* of bytes that tell nothing, or a dataset whose format is not settled */
} sf_container;

/** Whether the container's samples are rows, whose fields have types and case-sensitive names. */
static inline bool sf_container_has_rows(sf_container container)
{
    return container == SF_CONTAINER_JSONL || container == SF_CONTAINER_PARQUET;
}

/** Read the setting `format`. NULL and "" give SF_CONTAINER_UNKNOWN. Returns 0 or
 * SF_CAUSE_SETTING. */
int sf_container_parse(const char *format, sf_container *container, sf_failure *failure);

/** A compressed file's first bytes hide its container, so that is unknown. */
typedef struct {
    sf_compression compression;
    sf_container container;
} sf_file_type;

/** The type that a file's magic number suggests. Unless the file is known to start with no shard's
 * header, use sf_file_type_of() in io/formats/containers.h. */
sf_file_type sf_sniff_magic(const uint8_t *head, size_t bytes);

/** Returns NULL for SF_COMPRESSION_NONE. */
const char *sf_compression_name(sf_compression compression);

/** What a container is called in a message: "tar", "JSON Lines". */
const char *sf_container_name(sf_container container);

/** The format of a dataset whose first file is found to hold this. */
sf_container sf_container_meant_by(sf_container found);

/** Returns 0 if a file in which this was `found` may be a shard of `format`, and otherwise fails
 * with the cause and the remedy. If the file is compressed, found.container is what that hides. */
int sf_file_type_check(sf_file_type found, sf_container format, bool from_pipe,
                       sf_failure *failure);

/* These go by the ending of a file name, in either case. */
/** Whether the name is that of a tar, which may be compressed. */
bool sf_name_is_shard(const char *name);
/** The format that the name suggests, or SF_CONTAINER_UNKNOWN. A name that ends in .json gives
 * SF_CONTAINER_JSONL, although such a file may be a list of shards or other JSON. */
sf_container sf_container_of_name(const char *name);
/** Whether the name is that of a compressed tar, or of compressed JSON Lines. */
bool sf_name_is_compressed(const char *name);
/** Whether the name is that of a text file of URLs, or may be that of a wids file. */
bool sf_name_is_list(const char *name);

#endif
