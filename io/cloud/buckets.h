/* Where the buckets of S3 and GCS are found, and what their replies have taught about that. */
#ifndef SF_IO_CLOUD_BUCKETS_H
#define SF_IO_CLOUD_BUCKETS_H

#include "io/requests/attempt.h"

/** What one tenant has learnt. All zero is nothing. */
typedef struct {
    struct sf_bucket_region *regions; /* for buckets outside the configured region */
    size_t region_count, region_capacity;
    bool needs_bucket_host; /* the endpoint has refused a bucket in the path */
} sf_buckets;

void sf_buckets_clear(sf_buckets *buckets);

/** The URL of a request to a bucket, which the caller frees. Returns NULL if memory is short. */
char *sf_buckets_locate(const sf_buckets *buckets, const sf_request *request);

/** Note in an attempt at S3 where it goes. Returns 0, or a negative cause for a kind of bucket that
 * cannot be read. */
int sf_buckets_prepare(const sf_buckets *buckets, sf_attempt *attempt);

/** Learn from S3's reply that a bucket is elsewhere. Returns whether to try there. */
bool sf_buckets_learn(sf_buckets *buckets, const sf_attempt *attempt);

#endif
