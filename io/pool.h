/* The machine's one pool of requests. It bounds them per host, sends the nearest deadline first,
 * follows redirects, retries transient faults and continues broken bodies. A request ends with
 * all its bytes, or with an error. Runs on the reactor's thread. */
#ifndef SF_IO_POOL_H
#define SF_IO_POOL_H

#include "io/access.h"
#include "io/reactor.h"

typedef struct sf_pool sf_pool;

typedef struct {
    uint64_t requests; /* attempts, each counted when it is sent */
    uint64_t retries;
    uint64_t throttled; /* replies of 429 and 503 */
    uint64_t bytes;
    uint64_t direct_bytes; /* of those, received into their place by the reactor itself */
} sf_traffic;

/** One user of the pool. Zero it and set the first three. */
typedef struct {
    sf_pool *pool;
    const sf_access *access;
    uint32_t max_requests; /* may change; a host gets the lowest of its tenants' values */
    sf_traffic traffic;
    bool saw_range_ignored;
} sf_tenant;

/** One shard. Zero it and set the first two; sf_source_clear() frees what the pool added. */
typedef struct {
    sf_tenant *tenant;
    const char *location;
    bool pinned; /* by the first probe: every later reply must agree with it */
    uint64_t bytes;
    uint64_t version; /* from the ETag or modification time; 0 if there is none */
    char *target;     /* where a redirect led, used until it is refused */
    bool needs_curl;  /* its server's replies are too unusual for the direct path */
} sf_source;

/** Owned by the caller, who zeroes it and sets the first group. */
typedef struct sf_request {
    sf_source *source;
    uint64_t offset, bytes; /* within a pinned source; bytes 0 is a probe for size and version */
    uint8_t *buffer;
    uint64_t deadline_ms;
    void *owner;
    /** `received` grew. May be NULL, and must not call the pool. */
    void (*progress)(struct sf_request *request);
    /** failure is NULL on success. May submit, cancel and free requests, this one too. */
    void (*done)(struct sf_request *request, const sf_failure *failure);

    uint64_t received; /* this much of the buffer is final */

    /* The pool's. */
    sf_link link;
    sf_timer retry_timer;
    struct sf_host *host;
    struct sf_attempt *attempt;
    uint64_t failing_since_ms;
    uint32_t failures, redirects, pages;
    bool needs_curl;
} sf_request;

int sf_pool_open(sf_reactor *reactor, sf_pool **out, sf_failure *failure);
/** Every tenant must have left. */
void sf_pool_close(sf_pool *pool);

/** Queue a request. Its callbacks run later, from the reactor. */
void sf_request_submit(sf_request *request);
/** On return no callback will run and the buffer is no longer written. Does nothing to a request
 * that is zeroed or done. */
void sf_request_cancel(sf_request *request);

/** Stop counting the tenant's max_requests. It must have no requests left. */
void sf_tenant_leave(sf_tenant *tenant);
void sf_source_clear(sf_source *source);

#endif
