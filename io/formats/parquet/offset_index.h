/* The offset indexes of a file's split row groups, which say where each page lies and which row it
 * starts with. They are fetched a group at a time, when io/formats/parquet/runs.h asks for them.
 * One thread at a time may use a set. */
#ifndef SF_IO_FORMATS_PARQUET_OFFSET_INDEX_H
#define SF_IO_FORMATS_PARQUET_OFFSET_INDEX_H

#include "io/base/range.h"
#include "io/formats/parquet/file.h"

/** Where a page starts in the file, and its first row in the group. */
typedef struct {
    uint64_t offset;
    uint32_t first_row;
    uint32_t number; /* among the chunk's data pages */
} sf_parquet_page_start;

/** A chunk's `count` data pages that have rows. One more entry marks the chunk's end. */
typedef struct {
    const sf_parquet_page_start *starts;
    uint32_t count;
} sf_parquet_page_list;

/** A split group's page lists: that of its lead, and then one for each kept leaf. */
typedef struct {
    bool is_skipped; /* there are no lists */
    sf_parquet_page_list lists[];
} sf_parquet_group_index;

/** The indexes that have been fetched for one sf_parquet_file. All zero is empty. */
typedef struct {
    sf_parquet_group_index **groups;
    uint32_t count;
    size_t memory_bytes;
} sf_parquet_indexes;

/** The bytes that hold one group's indexes. They lie within the file, and are at most 16 MiB. */
typedef struct {
    sf_range range;
    uint32_t group; /* the group's place among those that have rows */
} sf_parquet_need;

/** A split group's index. If the set lacks it, this returns NULL and sets *need. */
const sf_parquet_group_index *sf_parquet_indexes_find(const sf_parquet_indexes *indexes,
                                                      const sf_parquet_file *file, uint32_t group,
                                                      sf_parquet_need *need);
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
