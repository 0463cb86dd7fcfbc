/* Finds the samples of one window of a shard, by the rules in docs/order.md. It does no I/O:
 * callers show it bytes, and it says which ones it needs next. */
#ifndef SF_IO_FORMATS_TAR_SCAN_H
#define SF_IO_FORMATS_TAR_SCAN_H

#include "io/formats/adjacency.h"
#include "io/formats/tar/tar.h"

#define SF_MAX_FIELDS 16384

/** A sample's members with their headers, in blocks from the window's start. */
typedef struct {
    uint32_t first, end;
} sf_span;

/** What a member is to the samples. */
typedef enum {
    SF_ROLE_NONE,
    SF_ROLE_FIELD,    /* a further one of the current sample */
    SF_ROLE_SAME_KEY, /* the first of a sample with the key of the one before */
    SF_ROLE_NEW_KEY,
    SF_ROLE_DAMAGE, /* no member: the current sample, if there is one, may lack something */
} sf_role;

/** Which window. Either `end` is set, or min_bytes and min_samples. */
typedef struct {
    uint64_t shard_bytes;
    uint64_t start;          /* a cut if `end` is set, and otherwise a sample's first header */
    uint64_t end;            /* the next cut */
    uint64_t min_bytes;      /* end before the first sample that starts so far from `start` ... */
    uint32_t min_samples;    /* ... and has so many before it */
    const char *requirement; /* as in io/formats/fields.h, or NULL; it must outlive the scan */
    bool is_head;            /* look for members that are tars, and end even beside damage */
    bool skips_damage;
    uint64_t bad_frame_bytes; /* so many of the shard's last bytes have failed a checksum */
    /** Hears of each member, if it is set. Returns false if memory is short. */
    bool (*observe)(void *observer, const sf_member *member, sf_role role);
    void *observer;
    sf_adjacency *adjacency; /* may be NULL; it must outlive the scan */
    uint32_t shard;          /* whose keys are apart from those of others there */
} sf_scan_plan;

typedef struct {
    sf_span *spans; /* from malloc */
    uint32_t count;
    uint32_t skipped;      /* samples that lack a required field or lie beside damage; no spans */
    uint64_t sample_bytes; /* of all samples, the skipped ones too */
    uint64_t next_start;   /* of the first sample after the window, or shard_bytes */
    bool piece_goes_on;    /* with a further window of a whole shard */
    bool is_followed;      /* from an index only: as sf_sample_location's, of the last span */
    bool nested;           /* a member is itself a tar */
    bool starts_damaged;   /* the shard does, before any sample; which counts as losing one */
} sf_scan_result;

typedef struct sf_scan sf_scan;

enum {
    SF_SCAN_DONE = 0,
    SF_SCAN_NEED = 1
};

/** Returns NULL if memory is short. */
sf_scan *sf_scan_open(const sf_scan_plan *plan);
void sf_scan_close(sf_scan *scan);

/** Go on as far as `view` allows. Returns SF_SCAN_DONE, a negative cause, or SF_SCAN_NEED: call
 * again with a view that holds at least *need, which lies within the shard. It may lie before the
 * window, where a long run of zeros has to be explained. */
int sf_scan_run(sf_scan *scan, const sf_view *view, sf_range *need, sf_failure *failure);

/** The shard has turned out to end before the plan's shard_bytes. Returns SF_SCAN_NEED, with *need
 * cut to the shard, or a negative cause. */
int sf_scan_end_at(sf_scan *scan, uint64_t shard_bytes, sf_range *need, sf_failure *failure);

/** The first damage that was passed over, or NULL. */
const sf_failure *sf_scan_damage(const sf_scan *scan);

static inline uint64_t sf_scan_lost_samples(const sf_scan_result *result)
{
    return (uint64_t)result->skipped + result->starts_damaged;
}

/** After SF_SCAN_DONE, hand over the result. The caller frees its spans. */
sf_scan_result sf_scan_take(sf_scan *scan);

static inline sf_range sf_span_range(sf_span span, uint64_t window_start)
{
    return (sf_range){window_start + span.first * SF_TAR_BLOCK,
                      (span.end - span.first) * SF_TAR_BLOCK};
}

#endif
