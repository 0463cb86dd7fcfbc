/* Reads a range of a shard into a buffer, and scans it for a window's samples on the way. Call
 * these functions on the reactor's thread.
 *
 * A window's end is not known beforehand. The load fetches an estimate, and extends it while the
 * buffer has room. Beyond the buffer it hops: it fetches only the ranges that the scan asks for. So
 * a scan finishes with a buffer of any size, or with none. Reading a compressed shard twice is
 * costly, so there a load goes only a little past the window's end, and can spool what does not
 * fit.
 *
 * A scan runs on the CPU pool, and its observer with it, if its format calls it costly, or if it is
 * of a whole window and transfers run on I/O threads. */
#ifndef SF_IO_SHARD_WINDOW_LOAD_H
#define SF_IO_SHARD_WINDOW_LOAD_H

#include "io/formats/sample_table.h"
#include "io/shard/reader.h"
#include "io/shard/spool.h"

typedef struct sf_load sf_load;

typedef struct {
    sf_scan_result scan; /* the receiver frees its spans */
    uint64_t bytes;      /* of the buffer that are filled */
    sf_spool *spool;     /* of the decoded bytes from `start` on, or NULL; the receiver owns it */
    bool is_damaged;     /* The scan has skipped damage. */
} sf_load_result;

typedef struct {
    sf_shard *shard;
    /* The load copies this, and sets its shard_bytes, skips_damage and bad_frame_bytes. If it is
     * NULL, the load only fetches. */
    const sf_scan_plan *scan;
    uint64_t start;
    uint8_t *buffer;
    uint64_t capacity, bytes; /* of the buffer, and of the first estimate */
    uint64_t part_bytes;      /* the approximate size of each request, or 0 for a single one */
    uint64_t hop_bytes;       /* the most to fetch at a time outside the buffer */
    uint64_t bridge_bytes;    /* Member data up to this size is cheaper to read than to hop over. */
    bool keeps_bytes;         /* Bytes beyond the buffer will be needed, so they are spooled. */
    bool ends_shard;          /* Nothing will read further, so the load checks the last frames. */
    sf_spool *spool;          /* to fetch from, or NULL */
    uint64_t deadline_ms;
    /** Runs once, from the reactor, after the load has freed itself. Either the result or the
     * failure is NULL. */
    void (*done)(void *owner, const sf_load_result *result, const sf_failure *failure);
    void *owner;
} sf_load_plan;

static inline uint64_t sf_load_part_count(uint64_t bytes, uint64_t part_bytes)
{
    return part_bytes ? sf_max((bytes + part_bytes / 2) / part_bytes, 1) : 1;
}

/** Start a load. The buffer must stay valid until it ends. Returns NULL if memory is short. */
sf_load *sf_load_start(const sf_load_plan *plan);
/** Cancel and free a load whose `done` has not run. It may be NULL. */
void sf_load_cancel(sf_load *load);

#endif
