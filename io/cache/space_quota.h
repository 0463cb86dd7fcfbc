/* Shares the space in a cache folder among the jobs of a machine. An entry's file size is its
 * reservation, and a job reserves only while the sum of all stays within its own limit.
 *
 * A running job claims all entries of its dataset. Only unclaimed entries are evicted, the longest
 * unused first. So a dataset that does not fit keeps the part that came first, and finds it again
 * in every epoch. Plain eviction by use would drop each entry before a shuffle came back to it.
 *
 * Calls block on the disk. One thread at a time may use a quota. */
#ifndef SF_IO_CACHE_SPACE_QUOTA_H
#define SF_IO_CACHE_SPACE_QUOTA_H

#include "io/base/base.h"

#define SF_SPACE_QUOTA_UNIT (4 * SF_KIB)

typedef struct sf_space_quota sf_space_quota;

/** Claim the entries with these keys, and bring the folder within the limit. The quota frees
 * `keys`, on failure too, and borrows `folder`. Returns NULL if memory is short. */
sf_space_quota *sf_space_quota_open(const char *folder, uint64_t limit_bytes, uint64_t *keys,
                                    size_t count);
/** Withdraw the claim and free the quota, which may be NULL. */
void sf_space_quota_close(sf_space_quota *space_quota);

/** Make an entry, or let it grow, as far toward `bytes` as there is room. Returns 0, or the errno
 * value if the folder cannot be written. */
int sf_space_quota_reserve(sf_space_quota *space_quota, uint64_t key, uint64_t bytes);

/** Returns a descriptor of an existing entry, which the caller closes, or -1. Any thread may call
 * this. */
int sf_space_quota_open_entry(const char *folder, uint64_t key);

#endif
