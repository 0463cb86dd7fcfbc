/* Gets all of something small into memory: a list, a page of a listing, or a command's output. */
#ifndef SF_IO_REQUESTS_FETCH_H
#define SF_IO_REQUESTS_FETCH_H

#include "io/requests/pool.h"

/** Zero it and set the first group. It can be started again and again. */
typedef struct sf_fetch {
    sf_tenant *tenant;
    uint64_t max_bytes;
    const char *header_name; /* of a header to keep, or NULL */
    void (*done)(struct sf_fetch *fetch, const sf_failure *failure);

    char *data; /* terminated */
    size_t bytes, capacity;
    char *header_value; /* or NULL */
    char *location, *query;
    sf_shard shard;
    sf_request request;
} sf_fetch;

/** Takes over both strings, which are from malloc; `query` is for buckets, and NULL otherwise. With
 * head_only, most of the body is not fetched. Returns false if memory is short, or was for
 * `location`. */
bool sf_fetch_start(sf_fetch *fetch, char *location, char *query, bool head_only);
/** Cancel it, and free what it has got. */
void sf_fetch_clear(sf_fetch *fetch);

#endif
