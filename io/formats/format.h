/* A shard format, as a table of functions. Everything outside io/formats reads shards through this
 * table, and io/formats/containers.h says which table a shard has.
 *
 * A format sees decoded bytes, does no I/O and keeps no global state. Any thread may call it, but
 * only one at a time for each scan. A sample is a contiguous range of a shard, and consists of
 * members, each of which holds one field. */
#ifndef SF_IO_FORMATS_FORMAT_H
#define SF_IO_FORMATS_FORMAT_H

#include "io/base/failure.h"
#include "io/formats/sample_table.h"
#include "io/formats/values/value.h"

#include <stdlib.h>

/* No format's next_header_bytes is larger. */
#define SF_MAX_NEXT_HEADER_BYTES UINT64_C(512)

/** A scan of one window. Each format embeds this in its own state. */
typedef struct {
    sf_scan_plan plan;
    sf_scan_result result;   /* complete after SF_SCAN_DONE */
    sf_failure first_damage; /* that the scan has skipped; its cause is 0 if there was none */
} sf_scan;

enum {
    SF_SCAN_DONE = 0,
    SF_SCAN_NEED = 1
};

/** The stored bytes of one sample. */
typedef struct {
    sf_view view;
    bool is_unscanned; /* Its range comes from an index, so no scan has checked its bytes. */
    const uint8_t *next_header; /* what an index says is the next sample's start, or NULL */
    /* The selected names of a row's fields, sorted by strcmp(). A count of 0 selects all. */
    const char *const *fields;
    uint32_t field_count;
} sf_stored_sample;

/** A field of an unpacked sample. The names are not terminated, and are valid during the call. So
 * is a value that lies outside the sample's view. */
typedef struct {
    const char *key, *name;
    size_t key_bytes, name_bytes;
    const uint8_t *data; /* a member's bytes, or the payload of `value` */
    size_t bytes;
    const sf_packed_value *value; /* NULL for a tar's member; a row's field has no key */
} sf_stored_field;

/** Receives a sample's fields in their stored order. It returns false if memory is short. */
typedef bool sf_field_sink(void *owner, const sf_stored_field *field);

typedef struct {
    const char *name;

    /* Samples start and end at multiples of this. It is the unit of spans and of an index's tables,
     * and a lane cursor at any other offset is invalid. */
    uint32_t unit_bytes;
    /* To find its own end, a piece's scan reads about so many samples past the next cut. */
    uint32_t overlap_samples;
    /* After a window's last sample, so many bytes usually show that another sample has begun. */
    uint32_t lookahead_bytes;
    /* How many bytes has_header_at() tests, and how many a stored sample's next_header has. */
    uint32_t next_header_bytes;
    /* A sample's members may lie apart, or hold other shards, so io/shard/inspection.h applies. */
    bool needs_inspection;
    /* Each sample ends at a delimiter. So a piece has the samples that start after its cut, up to
     * and at the next, damage costs no neighbouring sample, and a scan reads every byte. */
    bool is_delimited;

    /** Whether the view shows that a member starts at `offset`. */
    bool (*has_header_at)(const sf_view *view, uint64_t offset);

    /** Whether a scan does so much work on the bytes that it has to run on the CPU pool. */
    bool (*scan_is_costly)(const sf_scan_plan *plan);
    /** Start a scan, which copies the plan. Returns NULL if memory is short. */
    sf_scan *(*scan_open)(const sf_scan_plan *plan);
    /** Scan as far as `view` allows. Returns SF_SCAN_DONE, a negative cause, or SF_SCAN_NEED: call
     * again with a view that holds at least *need. That range is within the shard, but may lie
     * before the window. */
    int (*scan_run)(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure);
    /** Tell a scan that the shard is shorter than its plan said. Returns SF_SCAN_NEED, with *need
     * cut to the shard, or a negative cause. */
    int (*scan_end_at)(sf_scan *scan, uint64_t shard_bytes, sf_range *need, sf_failure *failure);
    /** Free a scan, and its spans unless sf_scan_take() has taken them. */
    void (*scan_close)(sf_scan *scan);

    /** A quick test of whether the view, whose range comes from an earlier scan, is one sample. */
    bool (*is_one_sample)(const sf_view *view);
    /** Hint that a sample's bytes will be unpacked next. */
    void (*prefetch)(const uint8_t *data, uint64_t bytes);
    /** Pass a sample's fields to `sink`. Returns 0, or a negative cause if the bytes are not one
     * whole sample, in which case the sink may have received some fields. */
    int (*unpack)(const sf_stored_sample *sample, sf_field_sink *sink, void *owner,
                  sf_failure *failure);
} sf_format;

/** After SF_SCAN_DONE, take the scan's table. The caller frees its spans. */
static inline sf_scan_result sf_scan_take(sf_scan *scan)
{
    sf_scan_result table = scan->result;
    scan->result.spans = NULL;
    sf_span *fitted =
        table.spans && table.count ? realloc(table.spans, table.count * sizeof *fitted) : NULL;
    if (fitted)
        table.spans = fitted;
    return table;
}

#endif
