/* One shard's table in an index, which says where its samples lie. docs/formats.md has the
 * encoding. These functions do no I/O.
 *
 * A table must give each piece the same samples as a scan would, for any cut. So each sample has a
 * cut limit, which the format supplies. In a tar it is one past the start of the header that
 * precedes the sample's last member:
 *
 *   | 7.jpg      | 7.cls      | 7.txt      | 8.jpg ...
 *                ^ cut_limit of sample 7, less 1
 *   ---- A ----->|<--- B --->
 *
 * A scan from a cut in A finds the header of 7.cls at the latest. It then reads 7.txt, sees the key
 * change, and starts its piece with sample 8. From a cut in B, the first header is that of 7.txt.
 * The first name that the scan can trust is then 8.jpg, so its piece starts after sample 8. */
#ifndef SF_IO_INDEX_INDEX_TABLE_H
#define SF_IO_INDEX_INDEX_TABLE_H

#include "io/base/vector.h"
#include "io/formats/sample_table.h"

typedef struct {
    uint64_t start, end;
    /* see above; 0 if no member precedes the sample's last */
    uint64_t cut_limit;
    bool same_key; /* It has the key of the sample before. */
    uint32_t field_set;
    /* Where a set of fields first appears, its names, joined by slashes and not terminated. They
     * point into the table. Otherwise NULL. */
    const char *fields;
    size_t fields_bytes;
} sf_table_sample;

/* This stands for the fields of a sample beside damage. No real sample can have it, and a table
 * that contains it is never stored. */
#define SF_TABLE_DAMAGED "/"
/* This precedes the fields of a sample that the index's filter drops. No sample has two fields
 * without a name. */
#define SF_TABLE_DROPPED "//"

/** How a set of fields stores one byte of a row's name. The two stand-ins never occur in UTF-8. */
static inline char sf_table_name_byte(char c)
{
    return (char)(c == '/' ? '\xfe' : c == 0 ? '\xfd' : c);
}

/** Copy one name out of a row's set of fields. `name` has room for SF_MAX_FIELD_NAME_BYTES. Returns
 * the length. */
size_t sf_table_read_name(const char *stored, size_t bytes, char *name);

/** A position in a table. A zeroed cursor is at the start. */
typedef struct {
    size_t at;
    uint64_t start, end, lead; /* of the latest sample */
    uint32_t field_set, field_sets;
} sf_table_cursor;

/** Read the next sample. Returns false at the end, or if the table is malformed. */
bool sf_table_next(sf_table_cursor *cursor, uint64_t unit_bytes, const uint8_t *table, size_t bytes,
                   sf_table_sample *sample);

/** Read the frames, which follow the last sample at `cursor`, into a list. Returns false if
 * memory is short. */
bool sf_table_read_frames(const sf_table_cursor *cursor, const uint8_t *table, size_t bytes,
                          sf_frames *frames);

/** Whether the piece that is cut at `cut` starts with `sample` or before it. `previous_cut_limit`
 * is that of the sample before, or 0 for a shard's first. */
static inline bool sf_table_piece_has_started(uint64_t cut, uint64_t previous_cut_limit,
                                              const sf_table_sample *sample)
{
    return cut < previous_cut_limit && !sample->same_key;
}

/** Builds a table from the events of a scan. Start with (sf_table_writer){.unit_bytes = ...}. */
typedef struct {
    uint64_t unit_bytes; /* of the shard's format */
    bool has_rows;       /* so the names of fields keep their case */
    uint8_t *table;      /* from malloc */
    size_t bytes, capacity;
    uint64_t samples;
    uint64_t members_end; /* of the latest member, whether or not it is part of a sample */

    sf_table_cursor written;
    sf_table_sample current; /* not written yet; there is none while its end is 0 */
    bool is_damaged;         /* The current sample lies beside damage. */
    /* The start of the latest member shows the scan's progress. Another thread may read it. */
    _Atomic uint64_t latest_start;
    char *fields;
    size_t fields_bytes, fields_capacity;
    sf_strings field_sets;
} sf_table_writer;

/** The observer for a scan of a whole shard. Returns false if memory is short. */
bool sf_table_observe(void *writer, const sf_scan_event *event);
/** Write the last sample, after the scan. Returns false if memory is short. */
bool sf_table_finish(sf_table_writer *writer);
/** Write a compressed shard's frames, after sf_table_finish(). Returns false if memory is short. */
bool sf_table_write_frames(sf_table_writer *writer, const sf_frames *frames);
void sf_table_writer_free(sf_table_writer *writer);

#endif
