/* Settles the one format that all shards of a dataset have: from their names, or else from the
 * first bytes of the first shard that is not empty. Call these functions on the reactor's thread.
 */
#ifndef SF_IO_SHARD_FORMAT_SEARCH_H
#define SF_IO_SHARD_FORMAT_SEARCH_H

#include "io/shard/reader.h"

/** The owner sets the members down to `waker`, and zeroes the rest. If the user has named a format,
 * each shard's type.container is that format, and otherwise SF_CONTAINER_UNKNOWN. */
typedef struct {
    sf_shard *shards;
    uint32_t count;
    sf_waker waker;

    uint32_t next, reads;
    sf_shard *held;
    bool is_reading, has_decoded, is_done;
    sf_failure failure;
    sf_request request;
    uint8_t head[SF_SNIFF_BYTES];
} sf_format_search;

/** Set each shard's format if the names tell it, which takes no request. Returns 0, or
 * SF_CAUSE_DATA if they tell of two formats. */
int sf_format_search_names(sf_format_search *search, sf_failure *failure);

/** Set each shard's format, and check it against the shards whose first bytes have been seen. The
 * shards' sizes must be known. Returns 0, a negative cause, or SF_PENDING: call it again after the
 * waker is called. */
int sf_format_search_run(sf_format_search *search, sf_failure *failure);

/** Cancel any read, and release the shard that was read. Until then that shard keeps its command
 * and its decompressor for whoever reads it next. */
void sf_format_search_stop(sf_format_search *search);

#endif
