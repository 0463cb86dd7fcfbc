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
    SF_CONTAINER_TAR, /* the default, for anything that is not known to be something else */
    /* These hold no shard. */
    SF_CONTAINER_EMPTY,
    SF_CONTAINER_ZIP,
    SF_CONTAINER_PARQUET,
    SF_CONTAINER_LFS_POINTER,
    SF_CONTAINER_PAGE,
    SF_CONTAINER_TEXT,
} sf_container;

/** A compressed file's first bytes hide its container, so it has the default one. */
typedef struct {
    sf_compression compression;
    sf_container container;
} sf_file_type;

/** The type that a file's magic number suggests. Unless the file is known to start with no shard's
 * header, use sf_file_type_of() in io/formats/containers.h. */
sf_file_type sf_sniff_magic(const uint8_t *head, size_t bytes);

/** Returns NULL for SF_COMPRESSION_NONE. */
const char *sf_compression_name(sf_compression compression);

/** Returns 0 if the file may be a shard, and otherwise fails with the cause and the remedy. */
int sf_file_type_check(sf_file_type type, bool from_pipe, sf_failure *failure);

/* These go by the ending of a file name, in either case. */
bool sf_name_is_shard(const char *name);
bool sf_name_is_compressed(const char *name);
/** Whether the name is that of a text file of URLs, or of a wids file. */
bool sf_name_is_list(const char *name);

#endif
