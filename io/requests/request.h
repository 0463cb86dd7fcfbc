/* Requests for bytes, and whom and what they are for. A request passes through layers that all take
 * this one form; io/shard/reader.h lists them. All run on the reactor's thread. */
#ifndef SF_IO_REQUESTS_REQUEST_H
#define SF_IO_REQUESTS_REQUEST_H

#include "io/base/vector.h"
#include "io/formats/sniff.h"
#include "io/locations/access.h"
#include "io/reactor/reactor.h"
#include "io/requests/validator.h"

/* Stands for the size of a shard whose end has not been seen, and is the limit for any. */
#define SF_UNSIZED (8192 * SF_GIB)

typedef struct {
    uint64_t requests; /* attempts, each counted when it is sent */
    uint64_t retries;
    uint64_t throttled; /* replies of 429 and 503 */
    uint64_t bytes;
    uint64_t direct_bytes; /* of those, received into their place by the reactor itself */
    uint64_t cached_bytes; /* read from the disk cache instead */
} sf_traffic;

/** One user of the pool. Zero it and set the first group. */
typedef struct {
    struct sf_pool *pool;
    const sf_access *access;
    uint32_t max_requests;    /* may change; a host gets the lowest of its tenants' values */
    const char *spool_folder; /* may be NULL or empty */
    uint64_t max_idle_bytes;  /* of spools to keep while nobody holds their shards */
    struct sf_block_cache *cache;
    bool knows_hosts; /* they have served the caller before, so they are no typos */
    sf_strings
        *damages; /* if it is set, damage is passed over, and described here for each shard */

    sf_traffic traffic;
    sf_date_habits date_habits;
    bool saw_range_ignored, saw_quota_low, saw_decoding_to_disk, saw_cut_compressed;
    struct sf_account *account;            /* io/cloud/provider.c's */
    uint64_t idle_bytes;                   /* io/shard/spool.c's */
    uint64_t decoded_bytes, encoded_bytes; /* these three are io/shard/decompressor.c's */
    uint32_t chunks;
} sf_tenant;

/** Make a tenant like a new `own`, for hosts that must not get the caller's headers. */
static inline void sf_tenant_make_anonymous(sf_tenant *anonymous, sf_access *its_access,
                                            const sf_tenant *own)
{
    *its_access = *own->access;
    its_access->header_count = 0;
    *anonymous = *own;
    anonymous->access = its_access;
}

/** One shard, or another file. Zero it and set the first two; sf_shard_clear() frees the rest. */
typedef struct {
    sf_tenant *tenant;
    const char *location;

    /* As it is stored. A pipe is never pinned, and has 0 bytes. */
    uint64_t bytes;
    uint64_t version; /* of the validator as it was first pinned; 0 if there was none */
    sf_pin pin;
    bool pinned;   /* by a listing or the first probe: every later reply must agree with it */
    bool is_fixed; /* only its size is compared, as where its URL names a commit */

    /* The pool's. */
    bool needs_curl;             /* its server's replies are too unusual for the direct path */
    bool ignores_range;          /* by its latest reply */
    bool is_not_redirected;      /* although it is on the Hub */
    char *target;                /* where a redirect led, used until it is refused */
    uint64_t target_ms;          /* when it was got */
    struct sf_request *resolver; /* the one that asks the Hub for a target */

    /* What a given index has recorded, until io/shard/content_check.c has compared that. */
    const struct sf_shard_content *unchecked_content;
    struct sf_content_check *content_check;

    /* For reading it as a tar. */
    sf_format format;
    bool is_damaged;
    uint32_t holders;
    uint64_t tar_bytes; /* of a pipe or compressed shard, once its end has been seen; or 0 */
    struct sf_spool *spool, *decoded;
    struct sf_decompressor *decoders;
    bool frames_are_checked;  /* a decoder has reached the end */
    bool has_bad_frame;       /* with any of its bytes possibly wrong */
    uint64_t bad_frame_start; /* in the tar */
} sf_shard;

/** The version for keys of caches, or 0. It also changes if a local file is rewritten and given its
 * old modification time. */
static inline uint64_t sf_shard_cache_version(const sf_shard *shard)
{
    return shard->version ^ shard->pin.validator.ctime_ns << 1;
}

/** What a read of a compressed shard is for, which decides how it treats a bad frame. */
typedef enum {
    SF_READ_SAMPLES,   /* it fails there */
    SF_READ_SCAN,      /* it gets the bytes, since the scan leaves their samples out */
    SF_READ_DISCOVERY, /* likewise, and it delivers no sample, so it waits for no check */
} sf_read_purpose;

/** Owned by the caller, who zeroes it and sets the first group. */
typedef struct sf_request {
    sf_shard *shard;
    uint64_t offset, bytes;
    uint8_t *buffer;
    uint64_t deadline_ms;
    void *owner;
    /** `received` grew. May be NULL, and must not submit or cancel anything. */
    void (*progress)(struct sf_request *request);
    /** failure is NULL on success. May submit, cancel and free requests, this one too. */
    void (*done)(struct sf_request *request, const sf_failure *failure);

    /* Optional, for the pool alone. */
    enum {
        SF_REQUEST_RANGE, /* within a pinned source */
        SF_REQUEST_PROBE, /* from offset 0; pins the source if it can, and may get fewer bytes */
        SF_REQUEST_ALL,   /* from offset 0 to the end, which pins it; `bytes` is ignored */
        SF_REQUEST_QUERY, /* likewise, but the reply may differ each time, so a retry starts over */
    } kind;
    /** For the last two, in place of a buffer: take the bytes that follow `received`. */
    int (*sink)(struct sf_request *request, const uint8_t *data, size_t bytes, sf_failure *failure);
    /** Hears each line of each reply's head. */
    void (*header)(struct sf_request *request, const char *line, size_t bytes);
    const char *query; /* for a bucket; encoded, and sorted by name */

    /* Optional, for sf_shard_read() of a compressed shard. */
    sf_read_purpose purpose;
    struct sf_spool *spool; /* that has, or will get, these bytes of the tar */
    bool is_scattered;      /* so the whole shard is best decoded to disk */
    uint64_t likely_bytes;  /* that will be read from `offset` on, if more than `bytes` */

    uint64_t received; /* this much of the buffer is final */
    int status;        /* of the latest reply */

    /* Of the layer that has it. */
    void (*cancel)(struct sf_request *request);
    void *holder;
    sf_link link;

    /* The pool's. */
    sf_timer retry_timer;
    sf_link pool_link;
    struct sf_host *host;
    struct sf_attempt *attempt, *hedge; /* a rival races an attempt that is very slow */
    uint64_t submitted_ms, failing_since_ms;
    uint32_t failures, redirects, hops, races;
    uint32_t mismatches; /* such replies in a row */
    bool needs_curl, has_renewed;
} sf_request;

/** On return no callback will run and the buffer is no longer written. Does nothing to a request
 * that is zeroed or done. */
static inline void sf_request_cancel(sf_request *request)
{
    void (*cancel)(sf_request *) = request->cancel;
    request->cancel = NULL;
    if (cancel)
        cancel(request);
}

/** A layer's last act on a request. failure is NULL on success. */
static inline void sf_request_finish(sf_request *request, const sf_failure *failure)
{
    request->cancel = NULL;
    request->done(request, failure);
}

/** So many further bytes of the buffer are final. */
static inline void sf_request_advance(sf_request *request, uint64_t bytes)
{
    request->received += bytes;
    if (request->progress && bytes > 0)
        request->progress(request);
}

#endif
