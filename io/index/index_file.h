/* The head of an index, which lists the shards and their tables. docs/formats.md has the format. */
#ifndef SF_IO_INDEX_INDEX_FILE_H
#define SF_IO_INDEX_INDEX_FILE_H

#include "io/formats/fingerprint.h"
#include "io/requests/pool.h"

#include <stdio.h>

#define SF_INDEX_VERSION 2
#define SF_INDEX_PREAMBLE_BYTES 32

typedef struct {
    uint64_t shard_bytes; /* as it is stored; 0 for a pipe */
    uint64_t tar_bytes;   /* of a pipe or a compressed shard; otherwise 0 */
    uint64_t samples;
    uint64_t table_offset, table_bytes;
    uint32_t table_checksum;
    sf_shard_content content;        /* empty in version 1, and in an index made on demand */
    bool is_damaged, starts_damaged; /* as in sf_scan_result; such an index is never stored */
} sf_index_entry;

static inline uint64_t sf_index_entry_end(const sf_index_entry *entry)
{
    return entry->tar_bytes ? entry->tar_bytes : entry->shard_bytes;
}

uint32_t sf_index_checksum(const uint8_t *data, size_t bytes);

/** Whether a file that starts so is meant to be an index. */
bool sf_index_is_meant(const uint8_t *start, size_t bytes);
/** From a file's start and size, how much of it is the head. */
int sf_index_head_bytes(const uint8_t *start, uint64_t file_bytes, uint64_t *head_bytes,
                        sf_failure *failure);
/** Fill an entry for each of the sized `shards`, if the head is sound and describes just those. */
int sf_index_read_head(const uint8_t *head, uint64_t head_bytes, const sf_shard *shards,
                       uint32_t count, sf_index_entry *entries, sf_failure *failure);
/** The same for a whole file in memory, whose tables are checked too. */
int sf_index_read(const uint8_t *file, uint64_t bytes, const sf_shard *shards, uint32_t count,
                  sf_index_entry *entries, sf_failure *failure);

/** The tables have to follow in their order; the entries' offsets are not used. Returns false with
 * errno set. */
bool sf_index_write_head(FILE *stream, const sf_shard *shards, uint32_t count,
                         const sf_index_entry *entries);

/** A whole index in memory. */
typedef struct {
    const sf_shard *shards;
    uint32_t count;
    sf_index_entry *entries;
    uint8_t **tables;
} sf_index;

/** Make room for the entries and tables of `count` shards. Returns false if memory is short. */
bool sf_index_init(sf_index *index, const sf_shard *shards, uint32_t count);
/** Does nothing to a zeroed one. */
void sf_index_free(sf_index *index);

/** Fill the entries and tables of `index` from a file, if it is a sound index of its shards. */
bool sf_index_load(const char *path, sf_index *index);
/** The same from a file's bytes. Takes over `file`, which may be NULL. */
bool sf_index_take(uint8_t *file, size_t bytes, sf_index *index);

/** An sf_fs_writer for an sf_index. */
bool sf_index_write(FILE *stream, const void *index);

#endif
