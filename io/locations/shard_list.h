/* The list of a dataset's shards, which grows as patterns, folders and lists are resolved. */
#ifndef SF_IO_LOCATIONS_SHARD_LIST_H
#define SF_IO_LOCATIONS_SHARD_LIST_H

#include "io/base/failure.h"
#include "io/base/vector.h"

/** What is known of a shard before its first request. This struct is copied into messages as it is.
 */
typedef struct {
    uint64_t bytes;      /* from a listing, or 0 */
    uint64_t version;    /* from a listing, or 0 */
    uint32_t modified_s; /* from a listing, or 0 */
    uint16_t is_fixed;   /* its URL names a commit, so no reply's ETag is compared with `version` */
    uint16_t is_foreign; /* a remote list put it on another host, which must get no headers */
} sf_hint;

/** All zero is empty. */
typedef struct {
    sf_strings locations;
    sf_hint *hints;
    size_t hint_capacity;
    uint64_t text_bytes;
} sf_shard_list;

/** Append a location from malloc, which the list takes over even on failure. A NULL location is
 * reported as a lack of memory. Returns 0 or a negative cause. */
int sf_shard_list_add(sf_shard_list *list, char *location, sf_hint hint, sf_failure *failure);
void sf_shard_list_free(sf_shard_list *list);

/** Move one location to the end of another list. `from` keeps NULL in its place, so nothing but
 * moving other locations and freeing it may follow. Returns 0 or a negative cause. */
int sf_shard_list_move(sf_shard_list *from, size_t nth, sf_shard_list *to, sf_failure *failure);
int sf_shard_list_move_all(sf_shard_list *from, sf_shard_list *to, sf_failure *failure);

/** Drop the locations for which `keeps` is false. */
void sf_shard_list_keep(sf_shard_list *list,
                        bool (*keeps)(const char *location, const void *context),
                        const void *context);
/** Keep only the first of equal locations. Returns 0 or a negative cause. */
int sf_shard_list_drop_repeats(sf_shard_list *list, sf_failure *failure);

#endif
