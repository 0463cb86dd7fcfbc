/* Records which warnings a consumer's client has been sent, so that it gets each only once. */
#ifndef SF_RUNTIME_SERVER_STREAM_SENT_WARNINGS_H
#define SF_RUNTIME_SERVER_STREAM_SENT_WARNINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
    SF_WARNING_LOW_MEMORY,
    SF_WARNING_RANGE_IGNORED,
    SF_WARNING_RECOUNT,
    SF_WARNING_NO_BATCH,
    SF_WARNING_MOSTLY_SKIPPED,
    SF_WARNING_NOTHING_KEPT,
    SF_WARNING_INDEX_IGNORED,
    SF_WARNING_MACHINES,
    SF_WARNING_LOW_QUOTA,
    SF_WARNING_TOKEN_REFUSED,
    SF_WARNING_UNPACKING,
    SF_WARNING_MISNAMED_COMPRESSED,
    SF_WARNING_CACHE_FAILS,
    SF_WARNING_CACHE_LAGS,
    SF_WARNING_OTHER_EPOCH,
    SF_WARNING_EXCHANGE_FAILS,
    SF_WARNING_NARROW_BATCH,
    SF_WARNING_DECODING,
    SF_WARNING_KINDS,
} sf_warning;

/** All zero means that nothing has been sent. */
typedef struct {
    bool kinds[SF_WARNING_KINDS];
    size_t damages;           /* how many of the stream's damaged shards have been named */
    bool has_compared_orders; /* with those of the consumers of other streams */
    uint64_t decoding_bytes;  /* the most that the latest start has had to decode in vain */
} sf_sent_warnings;

#endif
