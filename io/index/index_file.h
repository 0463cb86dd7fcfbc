/* The head of an index, which lists the shards and their tables. docs/formats.md has the encoding.
 * Functions that return int give 0 or a negative cause. Any thread may call them. */
#ifndef SF_IO_INDEX_INDEX_FILE_H
#define SF_IO_INDEX_INDEX_FILE_H

#include "io/formats/fingerprint.h"
#include "io/requests/pool.h"

#include <stdio.h>

#define SF_INDEX_VERSION 2
#define SF_INDEX_PREAMBLE_BYTES 32

typedef struct {
    uint64_t shard_bytes;   /* as it is stored; 0 for a pipe */
    uint64_t decoded_bytes; /* of a pipe or a compressed shard; otherwise 0 */
    uint64_t samples;
    uint64_t table_offset, table_bytes;
    uint32_t table_checksum;
    sf_shard_content content;        /* empty in version 1, and in an index made on demand */
    bool is_damaged, starts_damaged; /* as in sf_scan_result; such an index is never stored */
    /* The sf_filter_hash() of the filter whose outcome the table records, which is the same in all
     * entries, and the filter's paths that some sample of the shard has. */
    uint64_t filter_hash, filter_paths;
} sf_index_entry;

static inline uint64_t sf_index_entry_end(const sf_index_entry *entry)
{
    return entry->decoded_bytes ? entry->decoded_bytes : entry->shard_bytes;
}

/** The filter's paths that some sample of any of the shards has. */
uint64_t sf_index_filter_paths(const sf_index_entry *entries, uint32_t count);

uint32_t sf_index_checksum(const uint8_t *data, size_t bytes);

/** Whether a file's first bytes are an index's magic number, or the start of it. */
bool sf_index_is_meant(const uint8_t *start, size_t bytes);
/** Find the size of the head from the file's first SF_INDEX_PREAMBLE_BYTES and its size. */
int sf_index_head_bytes(const uint8_t *start, uint64_t file_bytes, uint64_t *head_bytes,
                        sf_failure *failure);
/** Fill an entry for each of the `shards`, whose sizes must be known. It fails unless the head is
 * valid and describes exactly those shards. */
int sf_index_read_head(const uint8_t *head, uint64_t head_bytes, const sf_shard *shards,
                       uint32_t count, sf_index_entry *entries, sf_failure *failure);
/** Like sf_index_read_head(), for a whole file in memory. It also checks the tables' checksums. */
int sf_index_read(const uint8_t *file, uint64_t bytes, const sf_shard *shards, uint32_t count,
                  sf_index_entry *entries, sf_failure *failure);

/** Write the head. The caller then writes the tables in their order, so the entries' offsets are
 * ignored. Returns false with errno set. */
bool sf_index_write_head(FILE *stream, const sf_shard *shards, uint32_t count,
                         const sf_index_entry *entries);

/** A whole index in memory. It owns its entries and tables, and borrows the shards. */
typedef struct {
    const sf_shard *shards;
    uint32_t count;
    sf_index_entry *entries;
    uint8_t **tables;
} sf_index;

/** Make room for the entries and tables of `count` shards. Returns false if memory is short. */
bool sf_index_init(sf_index *index, const sf_shard *shards, uint32_t count);
/** Free the entries and tables, and zero the index. A zeroed index may be freed again. */
void sf_index_free(sf_index *index);

/** Fill the entries and tables of `index` from a file, which blocks. Returns false unless the file
 * is a valid index of its shards. */
bool sf_index_load(const char *path, sf_index *index);
/** Like sf_index_load(), from a file's bytes. It frees `file`, and returns false if that is NULL.
 */
bool sf_index_take(uint8_t *file, size_t bytes, sf_index *index);

/** An sf_fs_writer for an sf_index. */
bool sf_index_write(FILE *stream, const void *index);

#endif
