/* The settings on which the order depends. */
#ifndef SF_SAMPLER_ORDER_SETTINGS_H
#define SF_SAMPLER_ORDER_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#define SF_LATEST_ORDER 2
#define SF_MAX_LANES 16384
#define SF_MAX_POSITION (UINT64_C(1) << 62)

typedef enum {
    SF_ORDER_PIECES,
    SF_ORDER_SHARDS,
    SF_ORDER_STORAGE,
    SF_ORDER_SAMPLES,
    SF_ORDER_LOOKUP, /* storage order, a sample at a time */
} sf_order_mode;

typedef struct {
    uint64_t seed;
    uint64_t piece_bytes; /* 0: automatic */
    uint64_t epoch_size;  /* 0: an epoch is one pass */
    uint32_t lanes;
    uint32_t mode;         /* an sf_order_mode */
    uint32_t version;      /* of the order: 1 or 2 */
    uint32_t auto_lanes;   /* version 2 may fit `lanes` to the data */
    uint32_t buckets;      /* how many there are, or 0 */
    uint32_t token_length; /* of a packed sequence, or 0 */
    uint64_t token_key;    /* a hash of all else that decides which tokens a sequence has */
} sf_order_settings;

/** Whether lanes are merged by the rounds of version 2. In the other modes, which read one lane or
 * single samples, version 2 is the same as version 1. */
static inline bool sf_order_has_rounds(const sf_order_settings *settings)
{
    return settings->version >= 2 && settings->mode <= SF_ORDER_SHARDS;
}

#endif
