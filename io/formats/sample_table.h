/* What a scan of one window is asked, and the table of samples that it gives. These types are the
 * same for every format. */
#ifndef SF_IO_FORMATS_SAMPLE_TABLE_H
#define SF_IO_FORMATS_SAMPLE_TABLE_H

#include "io/base/range.h"
#include "io/formats/adjacency.h"
#include "io/formats/frame.h"
#include "io/formats/values/filter.h"

#define SF_MAX_FIELDS 16384 /* in one sample */
#define SF_MAX_FIELD_NAME_BYTES 4096

/* The failure of a window that its spans cannot describe. It takes the window's start. */
#define SF_LONG_WINDOW_TEXT                                           \
    "the window at byte %" PRIu64                                     \
    " is too long (for JSON Lines, 4 GiB); use a smaller piece_size " \
    "or fewer lanes, or shuffle=\"shards\" if only some shards are compressed"

/** Where a sample lies: [first, end), in the table's units from the window's start. */
typedef struct __attribute__((packed)) {
    uint32_t first, end;
    uint8_t bucket; /* only a scan sets this */
} sf_span;

/** How a member of a shard relates to the window's samples. */
typedef enum {
    SF_ROLE_NONE,     /* It belongs to none of them. */
    SF_ROLE_FIELD,    /* It is a further field of the current sample. */
    SF_ROLE_SAME_KEY, /* It starts a sample that repeats the previous sample's key. */
    SF_ROLE_NEW_KEY,  /* It starts a sample with another key. */
    SF_ROLE_DAMAGE,   /* The scan met damage, so the current sample may be incomplete. */
    SF_ROLE_DROPPED,  /* The filter drops the current sample, which has no further members. */
} sf_role;

/** One member that a scan has passed. With SF_ROLE_DAMAGE and SF_ROLE_DROPPED, only the role and
 * the fault are set. */
typedef struct {
    sf_role role;
    sf_range range; /* in the shard, with any headers and padding */
    /* If this is its sample's last member, a piece that is cut before this offset starts with the
     * next new key at the latest. io/index/index_table.h has a diagram. */
    uint64_t cut_limit;
    const char *field; /* in its stored case and not terminated; NULL if there is none */
    size_t field_bytes;
    uint64_t data_bytes;
    const sf_failure *fault; /* with SF_ROLE_DAMAGE in JSON Lines: what is wrong with the line */
} sf_scan_event;

/** The window to scan. A piece sets `end`. A window of a shard that is read from its start sets
 * min_bytes and min_samples instead, and ends before the first sample that has passed both. */
typedef struct {
    uint64_t shard_bytes; /* the decoded size */
    uint64_t start;       /* a cut if `end` is set, and otherwise the start of a sample */
    uint64_t end;         /* the next cut */
    uint64_t min_bytes;
    uint32_t min_samples;
    const char *requirement; /* as in io/formats/fields.h, or NULL; it must outlive the scan */
    const sf_filter *filter; /* or NULL; it must outlive the scan */
    /* The scan only examines the shard, and its samples are not delivered. It then looks for
     * nested shards, and may end beside damage. */
    bool is_head;
    bool skips_damage;
    bool passes_bad_lines; /* of JSON Lines, and no other damage; only the observer hears of them */
    uint64_t bad_frame_bytes; /* how many of the shard's last bytes have failed a checksum */
    /** If set, this is called for each member, or each field of a row. The event is valid during
     * the call, which may be on a thread of the CPU pool. It returns false if memory is short. The
     * table then need not have spans. */
    bool (*observe)(void *observer, const sf_scan_event *event);
    void *observer;
    sf_adjacency *adjacency; /* may be NULL; it must outlive the scan */
    uint32_t shard;          /* keeps this shard's keys apart from others' in `adjacency` */
    /* Only for a look-up in an index: by id, 0 for each sample to leave out. It may be NULL. */
    const uint16_t *selected;
} sf_scan_plan;

/** A window's sample table. Whoever holds it frees `spans`. */
typedef struct {
    sf_span *spans;
    uint32_t count;
    uint32_t unit_bytes; /* of the spans */
    /* Samples that lack a required field, fail the filter or lie beside damage have no spans. */
    uint32_t skipped;
    uint64_t sample_bytes;  /* of all samples, the skipped ones too */
    uint64_t largest_bytes; /* of any one of those */
    uint64_t next_start;    /* of the first sample after the window, or shard_bytes */
    sf_frame_start
        next_frame;     /* If piece_goes_on, the frame of a compressed shard that has next_start. */
    bool piece_goes_on; /* The shard is read from its start, and has a further window. */
    bool is_followed;   /* An index says that a sample starts right after the last span. */
    bool nested;        /* A member is itself a shard, so a cut may land inside it. */
    bool starts_damaged; /* Damage precedes the shard's first sample, and counts as losing one. */

    uint64_t filter_paths; /* Only a scan sets this: the filter's paths that some sample has. */

    /* Only an index sets these. */
    uint32_t unselected; /* samples outside a subset, which have no spans and are not `skipped` */
    uint64_t first_id;   /* of the first sample, whether or not it has a span */
} sf_scan_result;

static inline uint64_t sf_scan_lost_samples(const sf_scan_result *table)
{
    return (uint64_t)table->skipped + table->starts_damaged;
}

/** The bytes of the table's `nth` sample in the shard. */
static inline sf_range sf_scan_range(const sf_scan_result *table, uint64_t nth,
                                     uint64_t window_start)
{
    sf_span span = table->spans[nth];
    return (sf_range){window_start + (uint64_t)span.first * table->unit_bytes,
                      (uint64_t)(span.end - span.first) * table->unit_bytes};
}

#endif
