/* Requests for bytes, and the shards that they read. A request passes through layers that all take
 * this one form; io/shard/reader.h lists them. All run on the reactor's thread. */
#ifndef SF_IO_REQUESTS_REQUEST_H
#define SF_IO_REQUESTS_REQUEST_H

#include "io/base/vector.h"
#include "io/formats/frame.h"
#include "io/formats/sniff.h"
#include "io/reactor/reactor.h"
#include "io/requests/tenant.h"

/* Stands for the size of a shard whose end has not been seen, and is the limit for any. */
#define SF_UNSIZED (8192 * SF_GIB)

/** How a shard's server has behaved so far. */
typedef struct {
    bool needs_curl;    /* its replies are too unusual for the fast path */
    bool ignores_range; /* it keeps sending the whole file, although a range is asked for */
    bool has_sent_range;
    bool is_not_redirected; /* it is the Hub or a mirror, but serves the file itself */
} sf_server_habits;

/** Where a shard's latest redirect led. All of the shard's requests go there until it refuses. */
typedef struct {
    char *url; /* owned; NULL if there is none */
    uint64_t received_ms;
    struct sf_request *resolver; /* the one request that is asking the Hub for a target */
} sf_redirect_target;

#define SF_MAX_REPLICA_TAGS 15
#define SF_COMPARED_PLACES 3

/** The state of io/requests/replicas.c, for a shard that has come with more than one ETag. */
typedef struct {
    uint64_t tags[SF_MAX_REPLICA_TAGS];  /* that have the pinned version's bytes; 0 if unused */
    uint64_t hashes[SF_COMPARED_PLACES]; /* of those bytes; 0 while unknown */
    uint64_t changed_tag;                /* the latest that has turned out to be another version */
    struct sf_comparison *comparison;    /* the one under way, or NULL */
} sf_shard_replicas;

/** The state of io/shard/content_check.c. */
typedef struct {
    /* What a given index has recorded, until the check has passed. It is borrowed. */
    const struct sf_shard_content *unchecked;
    struct sf_content_check *check;
} sf_shard_checking;

/** The spools that a shard owns, either of which may be NULL. See io/shard/spool.h. */
typedef struct {
    struct sf_spool *stored, *decoded;
} sf_shard_spools;

/** The state of io/shard/decompressor.c. */
typedef struct {
    struct sf_decompressor *decompressors; /* a list, the newest first */
    bool frames_are_checked;               /* a decompressor has gone from the start to the end */
    bool has_bad_frame;                    /* any byte from bad_frame_start on may be wrong */
    uint64_t bad_frame_start;              /* in the decoded bytes */
    sf_frames frames; /* that are known; kept while the shard is held or has a decompressor */
} sf_shard_decoding;

/** A shard, or another file. The creator sets `tenant` and `location`, which are borrowed, and
 * leaves the rest zero. sf_shard_clear() frees what the layers have added. */
typedef struct sf_shard {
    sf_tenant *tenant;
    const char *location;

    /* The size and version of the stored file. A pipe is never pinned, and has 0 bytes. */
    uint64_t bytes;
    uint64_t version; /* from the validator as it was first pinned; 0 if there was none */
    sf_pin pin;
    bool pinned;   /* by a listing or the first reply; every later reply must agree with the pin */
    bool is_fixed; /* only its size is compared, for example because its URL names a commit */

    /* The pool writes these. */
    sf_server_habits server;
    sf_redirect_target redirect;
    sf_shard_replicas *replicas; /* owned; usually NULL */

    /* The shard reader writes these. */
    /* The compression is none until is_sniffed. The container is the format of the shard's dataset,
     * which the creator or io/shard/format_search.h sets. */
    sf_file_type type;
    sf_container found; /* once is_sniffed, what the first decoded bytes are, if that is known */
    bool is_sniffed;
    bool is_refused; /* `found` does not suit the format, so every read fails */
    bool is_damaged;
    uint32_t holders;
    uint64_t decoded_bytes; /* of a pipe or compressed shard, once its end has been seen; or 0 */
    sf_shard_checking content;
    sf_shard_spools spools;
    sf_shard_decoding decoding;
} sf_shard;

/** Free what the pool has added to a shard, which must have no requests left. */
static inline void sf_shard_forget_origin(sf_shard *shard)
{
    free(shard->redirect.url);
    free(shard->replicas);
    shard->redirect.url = NULL;
    shard->replicas = NULL;
}

/** The version for keys of caches, or 0. It also changes if a local file is rewritten and given its
 * old modification time. */
static inline uint64_t sf_shard_cache_version(const sf_shard *shard)
{
    return shard->version ^ shard->pin.validator.ctime_ns << 1;
}

/** What a read of a compressed shard is for, which decides how it treats a bad frame. */
typedef enum {
    SF_READ_SAMPLES,   /* The read fails at the frame. */
    SF_READ_SCAN,      /* It gets the bytes, and the scan leaves their samples out. */
    SF_READ_DISCOVERY, /* It gets the bytes, and does not wait for the frames' check. */
} sf_read_purpose;

/** Options that matter only to sf_shard_read() of a compressed shard. */
typedef struct {
    sf_read_purpose purpose;
    struct sf_spool *spool; /* a spool that has, or will get, these decoded bytes; or NULL */
    bool is_scattered;      /* reads come in no order, so the whole shard goes to a spool */
    uint64_t likely_bytes;  /* how much will be read from `offset` on, if more than `bytes` */
} sf_decode_options;

typedef enum {
    SF_REQUEST_RANGE, /* Read a range of a pinned shard. */
    SF_REQUEST_PROBE, /* Read from offset 0, and pin the shard if possible. May get fewer bytes. */
    SF_REQUEST_ALL,   /* Read from offset 0 to the end, and pin the shard. `bytes` is ignored. */
    SF_REQUEST_QUERY, /* Read a whole reply that may differ each time, so a retry starts over. */
} sf_request_kind;

/** The pool's state for one request. sf_request_submit() resets it. */
typedef struct {
    sf_link link; /* in the pool's list of all requests */
    sf_timer retry_timer;
    struct sf_host *host;
    struct sf_attempt *attempt;
    struct sf_attempt *hedge; /* a second attempt, started because the first is very slow */
    uint64_t submitted_ms, failing_since_ms;
    uint32_t failures;      /* attempts in a row that brought no bytes */
    uint32_t mismatches;    /* replies in a row that seemed to be of another file */
    uint32_t redirects;     /* since the latest progress or counted failure */
    uint32_t hops;          /* the part of `redirects` since the request last left its origin */
    uint32_t hedges;        /* how often the request has been found overdue */
    uint32_t whole_replies; /* in a row, in place of the range */
    uint32_t disputes;      /* replies with an unknown ETag since the latest progress */
    uint32_t key_changes;   /* how often other credentials were tried since the latest progress */
    bool needs_curl, needs_new_connection;
    bool waits_for_target;            /* even a fresh target was refused, which may pass */
    struct sf_comparison *comparison; /* of two versions, which this request has started */
} sf_pool_entry;

/** The caller owns the request, sets the members down to `done` and any options, and leaves the
 * rest zero. It must stay in place until `done` runs or it is cancelled. */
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

    /* Options that only the pool reads. */
    sf_request_kind kind;
    /** Takes the bytes that follow `received`, in place of `buffer`, for SF_REQUEST_ALL and
     * SF_REQUEST_QUERY. Returns 0, a negative cause, or SF_PENDING to pause until
     * sf_request_resume(). */
    int (*sink)(struct sf_request *request, const uint8_t *data, size_t bytes, sf_failure *failure);
    /** Receives each line of each reply's head. */
    void (*header)(struct sf_request *request, const char *line, size_t bytes);
    /** Receives the whole body of an SF_REQUEST_QUERY. Returns 0, or a negative cause if the reply
     * is of no use. With SF_CLASS_OUTAGE the request is then retried, and otherwise it fails. */
    int (*check)(struct sf_request *request, sf_failure *failure);
    const char *query; /* for a bucket; encoded, and sorted by name */
    bool wants_new_connection;

    sf_decode_options decode; /* optional */

    uint64_t received; /* this much of the buffer is final */
    int status;        /* of the latest reply */

    /* These belong to whichever layer holds the request at the moment. */
    void (*cancel)(struct sf_request *request);
    void *holder;
    sf_link link;
    sf_timer finish_timer; /* for a result that is known at once, but must come from the reactor */

    sf_pool_entry pool;
} sf_request;

/** Starts a read, and is how one layer is given the next. The request's `done` runs later, from the
 * reactor, and never from inside this call. */
typedef void sf_reader(sf_request *request);

/** On return no callback will run and the buffer is no longer written. Does nothing to a request
 * that is zeroed or done. */
static inline void sf_request_cancel(sf_request *request)
{
    void (*cancel)(sf_request *) = request->cancel;
    request->cancel = NULL;
    if (cancel)
        cancel(request);
}

/** End a request. The layer must not touch it afterwards. `failure` is NULL on success. */
static inline void sf_request_finish(sf_request *request, const sf_failure *failure)
{
    request->cancel = NULL;
    request->done(request, failure);
}

/** Declare a further `bytes` of the buffer final, and tell the owner. */
static inline void sf_request_advance(sf_request *request, uint64_t bytes)
{
    request->received += bytes;
    if (request->progress && bytes > 0)
        request->progress(request);
}

#endif
