/* Looks for a filter's paths in shards that have no schema, so that a misspelt key is reported
 * without reading a large dataset. The search ends once each path has been seen in some sample.
 * Where it looks depends only on the shards, so every machine gets the same outcome.
 * docs/filters.md has the rule. Call these functions on the reactor's thread. */
#ifndef SF_IO_SHARD_PATH_SEARCH_H
#define SF_IO_SHARD_PATH_SEARCH_H

#include "io/formats/values/filter.h"
#include "io/requests/pool.h"

/** The part of a dataset that is searched. */
typedef struct {
    uint32_t count, chosen; /* of shards */
    uint64_t shard_bytes;   /* from the start of each chosen one */
} sf_search_scope;

sf_search_scope sf_search_scope_of(const sf_shard *shards, uint32_t count);

/** The number of the `nth` chosen shard. The first and the last shard are among them. */
static inline uint32_t sf_search_scope_shard(const sf_search_scope *scope, uint32_t nth)
{
    return (uint32_t)((uint64_t)nth * (scope->count - 1) / sf_max(scope->chosen - 1, 1));
}

typedef struct sf_path_search sf_path_search;

/** The shards must have their sizes and their format. They and the filter must outlive the search.
 * `ended` is called from the reactor. Returns NULL if memory is short. */
sf_path_search *sf_path_search_start(sf_shard *shards, uint32_t count, const sf_filter *filter,
                                     sf_waker ended);
/** Returns SF_PENDING, SF_CAUSE_SETTING for an unknown path or a wrong type, SF_CAUSE_SYSTEM, or 0.
 * It is 0 too if there are no samples or a shard cannot be read, which is left to the stream to
 * report. */
int sf_path_search_status(const sf_path_search *search, sf_failure *failure);
/** Whether all paths were found, but not in the first sample. */
bool sf_path_search_found_late(const sf_path_search *search);
/** Cancel the scans and free the search, which may be NULL. */
void sf_path_search_close(sf_path_search *search);

#endif
