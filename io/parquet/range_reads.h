/* Fetches several ranges of one file into one buffer, in few requests. Call these functions on the
 * reactor's thread. */
#ifndef SF_IO_PARQUET_RANGE_READS_H
#define SF_IO_PARQUET_RANGE_READS_H

#include "io/base/range.h"
#include "io/parquet/buffers.h"
#include "io/requests/request.h"

/** The owner sets the members down to `owner`, and leaves the rest zero. It must not be moved while
 * requests are under way. */
typedef struct {
    sf_shard *shard;
    uint64_t deadline_ms;
    /** Runs once for each start, from the reactor. `failure` is NULL if all bytes have come. */
    void (*done)(void *owner, const sf_failure *failure);
    void *owner;

    sf_heap_buffer buffer;
    sf_view *views; /* of the buffer, by offset */
    size_t view_count;
    sf_request *requests;
    size_t request_count, under_way;
} sf_range_reads;

/** Fetch `count` > 0 ranges that are not empty, in place of the earlier ones. They may overlap, and
 * are sorted by the call. If one range is asked for, what the earlier bytes have of its start is
 * not fetched again. Returns false if memory is short. */
bool sf_range_reads_start(sf_range_reads *reads, sf_range *ranges, size_t count);
/** The bytes of a range if they have all been asked for, and otherwise an empty view. Any thread
 * may call this once they have come. */
sf_view sf_range_reads_view(const sf_range_reads *reads, sf_range range);
/** Cancel the requests and free the bytes. The reads can then be started again. */
void sf_range_reads_clear(sf_range_reads *reads);

#endif
