/* What is kept of a Parquet file's footer: the wanted columns' schema and chunks, and what the
 * order needs. A file never changes, so any thread may read it. */
#ifndef SF_IO_FORMATS_PARQUET_FILE_H
#define SF_IO_FORMATS_PARQUET_FILE_H

#include "io/base/failure.h"
#include "io/formats/parquet/schema.h"
#include "io/formats/parquet/thrift.h"

#define SF_PARQUET_MAX_DECODED_BYTES (UINT64_C(1) << 60) /* estimates are cut to this */

/** What a probe learns of a file. It covers all columns, and is zero if the file has no rows. */
typedef struct {
    uint64_t unit_bytes;    /* the usual least size of a piece: a row group, or a part of one */
    uint64_t decoded_bytes; /* an estimate for all rows */
    uint32_t groups, split_groups; /* that have rows */
} sf_parquet_profile;

/** A row group that has rows. The array of them ends with one more, which marks the ends. */
typedef struct {
    uint64_t first_row;
    uint64_t start;     /* the sum of the sizes of the groups before it */
    uint32_t chunks_at; /* where its packed chunks start: its lead if it is split, then the kept */
    uint32_t number : 31; /* among all of the footer's groups */
    uint32_t is_split : 1;
} sf_parquet_group;

typedef struct {
    uint64_t file_bytes, rows;
    uint64_t kept_bytes;         /* the stored size of the kept columns */
    uint64_t kept_decoded_bytes; /* the sum of the estimates of its groups' slices */
    sf_parquet_profile profile;
    sf_parquet_schema schema;
    /* The names of all top-level columns, kept or not, each followed by a NUL. */
    const char *names;
    uint32_t name_count;

    const sf_parquet_group *groups;

    /* The rest is for this folder alone. */
    const uint8_t *chunks;
    uint32_t text_bytes, chunks_bytes;
} sf_parquet_file;

static inline uint64_t sf_parquet_group_rows(const sf_parquet_group *group)
{
    return group[1].first_row - group->first_row;
}

/** A reader of a group's packed chunks, for sf_parquet_chunk_unpack(). */
static inline sf_thrift sf_parquet_group_chunks(const sf_parquet_file *file,
                                                const sf_parquet_group *group)
{
    return sf_thrift_open(file->chunks + group->chunks_at, group[1].chunks_at - group->chunks_at);
}

/** Copy a file and all that it points to into one allocation. Returns NULL if memory is short. */
sf_parquet_file *sf_parquet_file_copy(const sf_parquet_file *file);
/** `file` may be NULL. */
void sf_parquet_file_free(sf_parquet_file *file);
size_t sf_parquet_file_memory_bytes(const sf_parquet_file *file);

/** Whether the file has a top-level column of this name, kept or not. */
bool sf_parquet_file_has_column(const sf_parquet_file *file, const char *name);
/** Write the top-level columns' names for a message, as "a, b, c", cut short to fit. */
void sf_parquet_file_list_columns(const sf_parquet_file *file, char *text, size_t text_bytes);

/** What it takes to fetch all of the kept columns. */
typedef struct {
    uint64_t ranges;       /* of chunks that lie side by side */
    uint64_t joins;        /* row groups whose first chunk continues a range */
    uint64_t filter_bytes; /* of the columns that a filter reads */
    uint64_t other_bytes;  /* of the footer, and of all else that is no chunk */
} sf_parquet_extent;

/** Unless leaf_bytes is NULL, this also adds each kept leaf's stored size to its entry there. */
sf_parquet_extent sf_parquet_file_measure(const sf_parquet_file *file, uint64_t *leaf_bytes);

/** A form for the disk cache, which the caller frees, or NULL if memory is short. It is valid only
 * for the same file and selection, so those belong in the cache's key. */
uint8_t *sf_parquet_file_encode(const sf_parquet_file *file, size_t *bytes);
/** Returns NULL if the bytes are damaged or of another version, or if memory is short. */
sf_parquet_file *sf_parquet_file_decode(const uint8_t *data, size_t bytes);

#endif
