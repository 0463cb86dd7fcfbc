/* The cursors of a stream with buckets, which follow those of its sources. Their positions are
 * those of the samples before they are sorted into buckets.
 *
 * The first kinds say what has been delivered. The others only spare the server a scan from the
 * start: the sources' cursors hold at the `mark`, and all that waits from before it is listed. */
#ifndef SF_RUNTIME_IPC_BUCKET_CURSORS_H
#define SF_RUNTIME_IPC_BUCKET_CURSORS_H

#include "io/formats/values/bucket_rule.h"
#include "sampler/slice.h"

enum {
    /* `before` is the number of samples that have been delivered, counted as positions are. */
    SF_BUCKET_CURSOR_DELIVERED = 0,
    /* For each bucket: `before` is the position after the last sample that it has delivered. */
    SF_BUCKET_CURSOR_FIRST_BUCKET = 1,
    /* `offset` is the mark's position, and `before` the length of the list plus 1. */
    SF_BUCKET_CURSOR_MARK = SF_BUCKET_CURSOR_FIRST_BUCKET + SF_MAX_BUCKETS,
    /* For each listed sample: its piece's number in `nth`, its window's `offset`, and its position
     * plus 1 in `before`. The frame has its slot in the window plus 1, its place among the lanes,
     * and its source times SF_MAX_BUCKETS plus its bucket. */
    SF_BUCKET_CURSOR_FIRST_LISTED = SF_BUCKET_CURSOR_MARK + 1,
};

/** The most samples in the list. If more wait, the mark stays further back. */
static inline uint32_t sf_bucket_list_capacity(const sf_split *split)
{
    return (uint32_t)sf_clamp(UINT64_C(4) * split->batch_size * split->world_size, 1024, 32768);
}

#endif
