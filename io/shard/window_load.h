/* Reads a stretch of a shard into a buffer, and finds a window's samples on the way.
 *
 * A window's end is not known beforehand. The load fetches a guess, then extends it while the
 * buffer has room. Past that it only hops from header to header, so a scan finishes with any
 * buffer, or none. A compressed shard cannot be read twice at a small cost, so there a load goes
 * only a little past the window's end, and can spool what does not fit. */
#ifndef SF_IO_SHARD_WINDOW_LOAD_H
#define SF_IO_SHARD_WINDOW_LOAD_H

#include "io/formats/tar/scan.h"
#include "io/shard/reader.h"
#include "io/shard/spool.h"

typedef struct sf_load sf_load;

typedef struct {
    sf_scan_result scan; /* the receiver frees its spans */
    uint64_t bytes;      /* of the buffer that are filled */
    sf_spool *spool;     /* of the tar from the load's start on, or NULL; the receiver owns it */
    bool is_damaged;     /* and the tenant passes over that */
} sf_load_result;

typedef struct {
    sf_shard *shard;
    const sf_scan_plan
        *scan; /* NULL: only fetch; the load sets shard_bytes and what concerns damage */
    uint64_t start;
    uint8_t *buffer;
    uint64_t capacity, bytes; /* bytes <= capacity are fetched at once */
    uint64_t part_bytes;      /* about so many of them by each request; 0: all */
    uint64_t hop_bytes;       /* the most to fetch at a time outside the buffer */
    uint64_t bridge_bytes;    /* member data up to this size is cheaper read than hopped over */
    bool keeps_bytes;         /* outside the buffer too, since they will be needed */
    bool ends_shard;          /* no scan reads on, so the load has the last frames checked */
    sf_spool *spool;          /* to fetch from, or NULL */
    uint64_t deadline_ms;
    /** Runs once, from the reactor, after the load has freed itself. One of the two is NULL. */
    void (*done)(void *owner, const sf_load_result *result, const sf_failure *failure);
    void *owner;
} sf_load_plan;

static inline uint64_t sf_load_part_count(uint64_t bytes, uint64_t part_bytes)
{
    return part_bytes ? sf_max((bytes + part_bytes / 2) / part_bytes, 1) : 1;
}

/** Returns NULL if memory is short. */
sf_load *sf_load_start(const sf_load_plan *plan);
/** Free a load that is not done. Takes NULL. */
void sf_load_cancel(sf_load *load);

#endif
