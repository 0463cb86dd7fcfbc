/* What the pool knows of one origin, the Hub's API, the local file system, or all commands. */
#ifndef SF_IO_REQUESTS_HOST_H
#define SF_IO_REQUESTS_HOST_H

#include "io/requests/attempt.h"
#include "io/requests/latency_tracker.h"
#include "io/requests/pipelining.h"
#include "io/requests/quota.h"
#include "io/requests/throttle.h"

typedef struct {
    char text[sizeof((sf_url *)0)->origin + sizeof "/api"];
} sf_host_name;

typedef struct sf_host {
    sf_link link;
    struct sf_pool *pool;
    sf_link queue;              /* requests, nearest deadline first */
    sf_link attempts;           /* oldest first */
    uint32_t in_flight, hedges; /* an attempt is not in flight while it has a leader */
    bool answered;              /* it has ever been reached */
    bool is_connected; /* a reply has come from a known address, so the fast path may be used */
    bool has_overdue;  /* as of the latest run of watch_timer */
    sf_throttle throttle;
    sf_quota quota;
    sf_latency latency;
    sf_pipelining pipelining;
    sf_addresses addresses;
    sf_timer dispatch_timer, watch_timer;
    const sf_tenant **tenants;
    size_t tenant_count, tenant_capacity;
    sf_host_name name;
    sf_failure fault; /* the latest transient fault */
    uint64_t fault_ms;
} sf_host;

/** The host that a request is for, if it goes to `location`. */
sf_host_name sf_host_name_of(const sf_request *request, const char *location);

/** Find a host in a list, or add it. Returns NULL if memory is short. */
sf_host *sf_host_find(sf_link *hosts, sf_host_name name);
void sf_host_close(sf_host *host);

bool sf_host_has_tenant(const sf_host *host, const sf_tenant *tenant);
/** Count the tenant as a user of the host. Returns false if memory is short. */
bool sf_host_admit(sf_host *host, const sf_tenant *tenant);
void sf_host_dismiss(sf_host *host, const sf_tenant *tenant);
/** The lowest max_requests of its tenants. */
uint32_t sf_host_bound(const sf_host *host);

void sf_host_enqueue(sf_host *host, sf_request *request);
/** Learn from an attempt that has ended, and is no longer in flight. */
void sf_host_learn(sf_host *host, const sf_attempt *attempt, uint64_t now_ms);
/** Avoid the address of an attempt that got no reply, or whose reply has stalled. */
void sf_host_blame_address(sf_host *host, const sf_attempt *attempt, uint64_t now_ms);
/** After a throttled attempt, pause the host for pause_ms, or longer if the reply asks for it. */
void sf_host_pause(sf_host *host, const sf_attempt *attempt, uint64_t pause_ms, uint64_t now_ms);

/** An attempt whose connection could take a pipelined request now, or NULL. */
sf_attempt *sf_host_find_leader(sf_host *host, uint64_t now_ms);
/** An attempt that has been silent, or nearly, for its stall_timeout; or NULL. */
sf_attempt *sf_host_find_stalled(sf_host *host, uint64_t now_ms);
/** A request whose latest attempt has taken `times` its sf_latency_patience_ms(); or NULL. */
sf_request *sf_host_find_overdue(sf_host *host, unsigned times, uint64_t now_ms);
/** A queued request whose retry_timeout is shorter than the host's pause; or NULL. */
sf_request *sf_host_find_impatient(sf_host *host, uint64_t now_ms);

/** Say in words what a request of this host is waiting for. */
void sf_host_describe_wait(const sf_host *host, const sf_request *request, uint64_t now_ms,
                           sf_failure *description);

#endif
