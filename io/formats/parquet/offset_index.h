/* The offset indexes of a file's split row groups, which say where each page lies and which row it
 * starts with. They are fetched a group at a time, when io/formats/parquet/runs.h asks for them.
 * One thread at a time may use a set. */
#ifndef SF_IO_FORMATS_PARQUET_OFFSET_INDEX_H
#define SF_IO_FORMATS_PARQUET_OFFSET_INDEX_H

#include "io/base/range.h"
#include "io/formats/parquet/file.h"

/** The indexes that have been fetched for one sf_parquet_file. All zero is empty. */
typedef struct {
    struct sf_parquet_group_index **groups;
    uint32_t count;
    size_t memory_bytes;
} sf_parquet_indexes;

/** The bytes that hold one group's indexes. They lie within the file, and are at most 16 MiB. */
typedef struct {
    sf_range range;
    uint32_t group; /* the group's place among those that have rows */
} sf_parquet_need;

/** Parse and keep the bytes of need->range, unless the set has that group already. Returns 0,
 * SF_CAUSE_SYSTEM or damage, which leave the set without the group. */
int sf_parquet_indexes_add(sf_parquet_indexes *indexes, const sf_parquet_file *file,
                           const sf_parquet_need *need, const uint8_t *data, sf_failure *failure);
/** Go on without a group's damaged indexes. The group is then one run, and is read whole, so no row
 * is lost. Returns false if memory is short. */
bool sf_parquet_indexes_skip(sf_parquet_indexes *indexes, const sf_parquet_file *file,
                             const sf_parquet_need *need);
/** Free what the set holds, and leave it empty. */
void sf_parquet_indexes_free(sf_parquet_indexes *indexes);

#endif
