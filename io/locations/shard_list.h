/* A dataset's shards, while the names that were given are turned into them. */
#ifndef SF_IO_LOCATIONS_SHARD_LIST_H
#define SF_IO_LOCATIONS_SHARD_LIST_H

#include "io/base/failure.h"
#include "io/base/vector.h"

/** What is known of a shard before it has been asked. It travels in messages as it is. */
typedef struct {
    uint64_t bytes;      /* from a listing, or 0 */
    uint64_t version;    /* likewise */
    uint32_t is_fixed;   /* its URL names a commit, so no reply's ETag is compared with `version` */
    uint32_t is_foreign; /* a remote list put it on another host, which must get no headers */
} sf_hint;

/** All zero is empty. */
typedef struct {
    sf_strings locations;
    sf_hint *hints;
    size_t hint_capacity;
    uint64_t text_bytes;
} sf_shard_list;

/** Takes over a location from malloc, on failure too. NULL means that memory was short. */
int sf_shard_list_add(sf_shard_list *list, char *location, sf_hint hint, sf_failure *failure);
void sf_shard_list_free(sf_shard_list *list);

/** As one block from malloc, for another process. Returns NULL if memory is short. */
char *sf_shard_list_pack(const sf_shard_list *list, size_t *bytes);
/** Append the shards of such a block. */
int sf_shard_list_unpack(sf_shard_list *list, const char *block, size_t bytes, sf_failure *failure);

#endif
