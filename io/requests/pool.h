/* The machine's one pool of requests. It bounds them per host, sends the nearest deadline first,
 * follows redirects, retries transient faults, resumes broken bodies and hedges slow ones. A
 * request ends with all its bytes, or with an error. Runs on the reactor's thread. */
#ifndef SF_IO_REQUESTS_POOL_H
#define SF_IO_REQUESTS_POOL_H

#include "io/reactor/thread_pool.h"
#include "io/requests/request.h"
#include "io/transports/io_threads.h"

typedef struct sf_pool sf_pool;

/** Returns 0 or SF_CAUSE_SYSTEM. The reactor must outlive the pool. Without I/O threads, transfers
 * run on the reactor's thread. */
int sf_pool_open(sf_reactor *reactor, unsigned cpus, sf_io_thread_count io_threads, sf_pool **out,
                 sf_failure *failure);
/** The same, with the I/O threads that SHARDFEED_IO_THREADS asks for. This may also return
 * SF_CAUSE_SETTING. */
int sf_pool_open_as_set(sf_reactor *reactor, unsigned cpus, sf_pool **out, sf_failure *failure);
/** Every tenant must have left. This waits for the files that they were writing. Does nothing if
 * `pool` is NULL. */
void sf_pool_close(sf_pool *pool);

/** Something that tenants share, and that may outlive them. The pool closes it at its own end. */
typedef struct sf_pool_resident {
    sf_link link;
    uint64_t key;
    void (*close)(struct sf_pool_resident *resident);
} sf_pool_resident;

/** The list of residents, which their owners add to and remove from. */
sf_link *sf_pool_residents(sf_pool *pool);

sf_reactor *sf_pool_reactor(const sf_pool *pool);
/** NULL if transfers run on the reactor's thread. */
const sf_io_threads *sf_pool_io_threads(const sf_pool *pool);
/** A thread for each core. */
sf_thread_pool *sf_pool_cpu_thread_pool(const sf_pool *pool);
/** Threads that may wait for the local disk. */
sf_thread_pool *sf_pool_disk_thread_pool(const sf_pool *pool);
/** Threads for writes to the block cache and to spools, so that no read queues behind them. */
sf_thread_pool *sf_pool_cache_thread_pool(const sf_pool *pool);

/** Queue a request for a shard's bytes as they are stored. Its callbacks run later, from the
 * reactor. */
void sf_request_submit(sf_request *request);

/** Go on with a request whose sink has asked for a pause. The sink may run inside this call. */
void sf_request_resume(sf_request *request);

/** Say what the tenant's most urgent request is waiting for. Returns false if it has none. */
bool sf_tenant_describe_wait(const sf_tenant *tenant, sf_failure *description);

typedef struct {
    const char *name;          /* an origin, "pipe:", or "" for files */
    uint32_t in_flight, limit; /* the limit is 0 during a pause */
    uint64_t paused_ms;
} sf_host_load;

/** Describe the nth host that the tenant uses, or that any tenant uses if `tenant` is NULL.
 * Returns false if there is no such host. */
bool sf_pool_load(const sf_pool *pool, const sf_tenant *tenant, size_t nth, sf_host_load *load);

/** Stop applying the tenant's max_requests, and free its credentials. It must have no requests
 * left. */
void sf_tenant_leave(sf_tenant *tenant);

#endif
