/* One try at the rest of a request: what the pool and its transports say to each other. */
#ifndef SF_IO_REQUESTS_ATTEMPT_H
#define SF_IO_REQUESTS_ATTEMPT_H

#include "io/base/vector.h"
#include "io/requests/pool.h"
#include "io/transports/reply.h"

#define SF_USER_AGENT "shardfeed/" SF_VERSION
/* A reply that brings less than this in a stall_timeout is a trickle, and counts as stalled. */
#define SF_MIN_PROGRESS_BYTES (16 * SF_KIB)

typedef enum {
    SF_OUTCOME_BODY,      /* so far so good */
    SF_OUTCOME_RETRY,     /* a transient fault */
    SF_OUTCOME_PAGE,      /* an HTML page in place of the shard, which may be transient */
    SF_OUTCOME_ODD,       /* the shard seems to have changed, but the reply may be at fault */
    SF_OUTCOME_THROTTLED, /* 429 or 503 */
    SF_OUTCOME_REDIRECT,  /* to `redirect` */
    SF_OUTCOME_REFUSED,   /* lasting, unless the URL was a redirect's and has expired */
    SF_OUTCOME_FATAL,
    SF_OUTCOME_USE_CURL, /* no fault, but not for the direct path */
    SF_OUTCOME_AGAIN,    /* no fault: an idle connection had been closed, or something was learnt */
} sf_outcome;

typedef struct sf_attempt {
    /* From the pool. */
    sf_link link;
    sf_reactor *reactor;
    sf_request *request;
    uint64_t offset, bytes; /* to ask for; bytes is SF_UNKNOWN for all that is left */
    char *location;         /* an http(s) URL, a path or a pipe */
    sf_url url;             /* if it is the first */
    sf_strings headers;     /* the caller's and the service's, if they may go there */
    bool own_origin;        /* they may */
    bool is_redirected;
    uint64_t target_ms; /* when the redirect to `location` arrived */
    bool resolves;                /* it asks the Hub for a target, and so names no range */
    char region[SF_REGION_BYTES]; /* that it is signed for */
    uint32_t keys_edition;        /* of the credentials in `headers` */
    uint32_t episode;             /* of the host's throttle */
    uint64_t started_ms, active_ms;
    uint64_t quiet_bytes; /* that have come since active_ms */
    uint64_t position;    /* of its next byte in the request; a rival may be further */
    bool has_stalled;
    bool is_undecided; /* with SF_OUTCOME_ODD: only a later reply can tell */
    void (*ended)(struct sf_attempt *attempt);

    /* From the transport, which calls `ended` last of all, and never from its start function. */
    void *transfer;
    void (*abort)(struct sf_attempt *attempt); /* end the transfer without calling `ended` */
    bool was_sent;
    sf_reply reply;
    uint64_t skip_bytes, body_bytes; /* of the body: to pass over, and still to store */
    const char *redirect;            /* valid during `ended` */
    sf_outcome verdict;
    sf_failure failure; /* the cause, without the shard's name */
} sf_attempt;

/** Set the verdict and the cause. */
#define sf_attempt_fail(attempt, its_verdict, ...) \
    ((attempt)->verdict = (its_verdict),           \
     sf_failure_set(&(attempt)->failure, SF_CAUSE_SOURCE, __VA_ARGS__))

/** Pin the source's size and version, or check them against the pin. Returns false, with the
 * verdict set, if they differ. `bytes` may be SF_UNKNOWN. A request for more than there is gets
 * cut to it. */
bool sf_attempt_pin(sf_attempt *attempt, uint64_t bytes, const sf_validator *validator);

/** Whether to send a Range header. */
static inline bool sf_attempt_names_range(const sf_attempt *attempt)
{
    const sf_request *request = attempt->request;
    bool is_whole = request->sink && attempt->offset == 0 &&
                    (request->kind == SF_REQUEST_QUERY || !request->shard->pinned);
    return !attempt->resolves && !is_whole;
}

/** Set the verdict from attempt->reply. With SF_OUTCOME_BODY, skip_bytes and body_bytes are set. */
void sf_attempt_judge(sf_attempt *attempt);

/** Where the body's next byte belongs. */
static inline uint8_t *sf_attempt_space(const sf_attempt *attempt)
{
    return attempt->request->buffer + attempt->position;
}

/** How many bytes the attempt has stored. */
static inline uint64_t sf_attempt_progress(const sf_attempt *attempt)
{
    return attempt->request->offset + attempt->position - attempt->offset;
}

/** So many bytes were stored there. */
void sf_attempt_stored(sf_attempt *attempt, uint64_t bytes);

/** Pass over, store or sink the body's next bytes, and return how many of them were wanted. If the
 * sink fails, the verdict is set. */
size_t sf_attempt_take(sf_attempt *attempt, const uint8_t *data, size_t bytes);

/** The body has ended as it should, before all that was asked for. That tells an unknown size, and
 * is otherwise a fault. Sets the verdict. */
void sf_attempt_reached_end(sf_attempt *attempt);

#endif
