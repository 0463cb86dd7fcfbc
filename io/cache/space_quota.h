/* Shares out the room in a cache folder among the jobs of a machine. An entry's size is its
 * reservation, and the sum of all stays within the limit of whoever reserves.
 *
 * A running job claims all entries of its dataset, and only unclaimed ones are evicted, the longest
 * unused first. So a dataset that does not fit keeps the part that came first and finds it in every
 * epoch, where evicting by use would throw each entry out before a shuffle comes back to it.
 *
 * Calls block on the disk. One thread at a time may use a ledger. */
#ifndef SF_IO_CACHE_SPACE_QUOTA_H
#define SF_IO_CACHE_SPACE_QUOTA_H

#include "io/base/base.h"

#define SF_SPACE_QUOTA_UNIT (4 * SF_KIB)

typedef struct sf_space_quota sf_space_quota;

/** Takes over `keys`, which is from malloc, claims them, and brings the folder within the limit.
 * Returns NULL if memory is short. */
sf_space_quota *sf_space_quota_open(const char *folder, uint64_t limit_bytes, uint64_t *keys,
                                    size_t count);
/** Takes NULL. */
void sf_space_quota_close(sf_space_quota *space_quota);

/** Make an entry, or let it grow, as far toward `bytes` as there is room. Returns 0, or the errno
 * value if the folder cannot be written. */
int sf_space_quota_reserve(sf_space_quota *space_quota, uint64_t key, uint64_t bytes);

/** Open an entry that exists; any thread may. Returns -1 otherwise. */
int sf_space_quota_open_entry(const char *folder, uint64_t key);

#endif
