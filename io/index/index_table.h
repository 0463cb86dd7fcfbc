/* One shard's table in an index: where its samples lie. docs/formats.md has the format. */
#ifndef SF_IO_INDEX_INDEX_TABLE_H
#define SF_IO_INDEX_INDEX_TABLE_H

#include "io/base/vector.h"
#include "io/formats/tar/scan.h"

typedef struct {
    uint64_t start, end;
    /* The header before the sample's last member, plus 1; or 0 if there is none. A piece that is
     * cut there or earlier starts after this sample's key at the latest. */
    uint64_t reach;
    bool same_key; /* as the sample before */
    uint32_t field_set;
    const char
        *fields; /* joined by slashes and not terminated, where a set first appears; or NULL */
    size_t fields_bytes;
} sf_table_sample;

/* The fields of a sample beside damage, which no other can have. Such tables are never stored. */
#define SF_TABLE_DAMAGED "/"

/** All zero is the start of a table. */
typedef struct {
    size_t at;
    uint64_t start, end, lead; /* of the latest sample */
    uint32_t field_set, field_sets;
} sf_table_cursor;

/** Read the next sample. Returns false at the end, or if the table is malformed. */
bool sf_table_next(sf_table_cursor *cursor, const uint8_t *table, size_t bytes,
                   sf_table_sample *sample);

/** All zero is empty. */
typedef struct {
    uint8_t *table; /* from malloc */
    size_t bytes, capacity;
    uint64_t samples;
    uint64_t members_end; /* of the latest member, whether or not it is part of a sample */

    sf_table_cursor written;
    sf_table_sample current; /* if its end is not 0 */
    bool is_damaged;         /* the current sample */
    uint64_t latest_header;  /* plus 1 */
    char *fields;
    size_t fields_bytes, fields_capacity;
    sf_strings field_sets;
} sf_table_writer;

/** An observer for a scan of a whole shard. */
bool sf_table_observe(void *writer, const sf_member *member, sf_role role);
/** Call this after the scan. Returns false if memory is short. */
bool sf_table_finish(sf_table_writer *writer);
void sf_table_writer_free(sf_table_writer *writer);

#endif
