/* Reads a small resource whole into memory: a list, a page of a listing, or a command's output. */
#ifndef SF_IO_REQUESTS_FETCH_H
#define SF_IO_REQUESTS_FETCH_H

#include "io/requests/pool.h"

/** The caller sets the members down to `done`, and leaves the rest zero. A fetch can be reused.
 * `done` runs from the reactor, with a NULL failure on success. */
typedef struct sf_fetch {
    sf_tenant *tenant;
    uint64_t max_bytes;
    bool takes_start;        /* a longer body is cut to max_bytes, and is no failure */
    const char *header_name; /* of a header to keep, or NULL */
    int (*check)(struct sf_fetch *fetch, sf_failure *failure); /* as in sf_request, or NULL */
    void (*done)(struct sf_fetch *fetch, const sf_failure *failure);

    char *data; /* the body, with a NUL after it */
    size_t bytes, capacity;
    bool is_cut;
    char *header_value; /* or NULL */
    char *location, *query;
    sf_shard shard;
    sf_request request;
} sf_fetch;

/** Takes over both strings, which are from malloc; `query` is for buckets, and NULL otherwise. With
 * head_only, most of the body is not fetched. Returns false if memory is short or
 * `location` is NULL. */
bool sf_fetch_start(sf_fetch *fetch, char *location, char *query, bool head_only);
/** Cancel the fetch if it is running, and free its results. */
void sf_fetch_clear(sf_fetch *fetch);

#endif
