/* A tenant is one user of the request pool, such as a dataset or a listing job. Its requests share
 * credentials, a limit and statistics. Only the reactor's thread touches it. */
#ifndef SF_IO_REQUESTS_TENANT_H
#define SF_IO_REQUESTS_TENANT_H

#include "io/locations/access.h"
#include "io/requests/validator.h"

struct sf_attempt;
struct sf_request;
struct sf_shard;
struct sf_tenant;

/** How the pool turns a location into an HTTP request. io/cloud/provider.h has the implementation,
 * which knows plain HTTP, S3, GCS, Azure and the Hub. */
typedef struct {
    /** The URL, path or pipe at which the request starts, before any redirect. The caller frees it.
     * Returns NULL if memory is short. */
    char *(*locate)(const struct sf_request *request);
    /** Whether going to `location` asks the Hub for a signed target. The Hub rations that. */
    bool (*resolves)(const struct sf_request *request, const char *location);
    /** Whether `location` belongs to the Hub's API, which has its own quota. */
    bool (*is_api)(const struct sf_request *request, const char *location);
    /** Add credentials to an attempt's headers. Returns 0, SF_PENDING while they are being fetched
     * (ask again soon), or a negative cause with the transfer's outcome set. */
    int (*authorize)(struct sf_attempt *attempt);
    /** Learn from a redirect or a refusal, such as a bucket's region or that keys have expired.
     * Returns whether that makes another attempt worthwhile at once. It may also set the outcome
     * to a retry. */
    bool (*learn)(struct sf_attempt *attempt);
    /** Called after each attempt. For an HTTP error it puts the likely cause and its remedy into
     * the transfer's failure, and makes the outcome a retry if the store's error is a passing one.
     */
    void (*interpret)(struct sf_attempt *attempt);
    /** Free the tenant's `account`. */
    void (*forget)(struct sf_tenant *tenant);
} sf_provider;

typedef struct {
    uint64_t requests; /* attempts, each counted when it is sent */
    uint64_t retries;
    uint64_t throttled; /* replies of 429 and 503 */
    uint64_t bytes;
    uint64_t direct_bytes; /* the part of `bytes` that the fast path received without a copy */
    uint64_t cached_bytes; /* read from the block cache, and not part of `bytes` */
} sf_traffic;

/** What the pool has learnt about a tenant's hosts. */
typedef struct {
    sf_version_habits versions;
    bool has_ignored_range; /* a host has sent a whole file in place of a range */
    bool has_rationed;      /* a request has waited because a host's quota ran low */
    bool has_refused_token; /* the Hub serves the tenant only without its token */
    uint64_t round_trip_ms; /* the shortest time that a range has taken, plus 1; or 0 */
} sf_tenant_hosts;

/** Lets machines share the signed targets that the Hub gives them. */
typedef struct sf_target_sharing {
    /** Whether a shard's target should be left to another machine for a little longer. */
    bool (*awaits)(struct sf_target_sharing *self, const struct sf_shard *shard, uint64_t since_ms);
    /** The Hub has given the shard a new target. */
    void (*found)(struct sf_target_sharing *self, struct sf_shard *shard);
} sf_target_sharing;

/** The state of io/shard/spool.c. The tenant's creator may set the first two members. */
typedef struct {
    const char *folder;      /* borrowed; may be NULL or empty */
    uint64_t max_idle_bytes; /* the size of spools to keep while nobody holds their shards */
    uint64_t idle_bytes;
} sf_tenant_spooling;

/** What the shard reader knows of a tenant's compressed shards. */
typedef struct {
    uint64_t decoded_bytes, encoded_bytes; /* so far, which gives the ratio for estimates */
    uint32_t chunks;                       /* in input queues, beyond the first of each */
    bool has_spooled_shard;                /* a whole shard has been decoded to disk */
    bool has_cut_shard;                    /* the order has cut a compressed shard into pieces */
} sf_tenant_decoding;

typedef struct sf_tenant {
    /* The creator sets these, and leaves all other members zero. What they point to is borrowed. */
    struct sf_pool *pool;
    const sf_provider *provider;
    const sf_access *access;
    uint32_t max_requests;        /* may change; a host gets the lowest of its tenants' values */
    struct sf_block_cache *cache; /* may be NULL */
    sf_target_sharing *targets;   /* may be NULL, and may be set later */
    bool knows_hosts;    /* the hosts have served this caller before, so no URL is a typo */
    sf_strings *damages; /* if set, damage is skipped, and described here once for each shard */

    sf_traffic traffic;
    sf_tenant_hosts hosts;
    struct sf_account *account; /* the provider's credentials and regions */
    sf_tenant_spooling spooling;
    sf_tenant_decoding decoding;
} sf_tenant;

/** Make `anonymous` a copy of `own`, which must be unused so far, for hosts that must not get the
 * caller's headers. `its_access` is filled in, and must outlive `anonymous`. */
static inline void sf_tenant_make_anonymous(sf_tenant *anonymous, sf_access *its_access,
                                            const sf_tenant *own)
{
    *its_access = *own->access;
    its_access->header_count = 0;
    *anonymous = *own;
    anonymous->access = its_access;
}

#endif
