/* One try at the rest of a request: what the pool and its transports say to each other. */
#ifndef SF_IO_ATTEMPT_H
#define SF_IO_ATTEMPT_H

#include "io/pool.h"
#include "io/reply.h"

#define SF_USER_AGENT "shardfeed/" SF_VERSION

typedef enum {
    SF_VERDICT_BODY,      /* so far so good */
    SF_VERDICT_RETRY,     /* a transient fault */
    SF_VERDICT_PAGE,      /* an HTML page in place of the shard, which may be transient */
    SF_VERDICT_THROTTLED, /* 429 or 503 */
    SF_VERDICT_REDIRECT,  /* to `redirect` */
    SF_VERDICT_REFUSED,   /* lasting, unless the URL was a redirect's and has expired */
    SF_VERDICT_FATAL,
    SF_VERDICT_USE_CURL, /* no fault, but not for the direct path */
    SF_VERDICT_AGAIN,    /* no fault: the server had closed an idle connection */
} sf_verdict;

typedef struct sf_attempt {
    /* From the pool. */
    sf_link link;
    sf_reactor *reactor;
    sf_request *request;
    uint64_t offset, bytes; /* to ask for */
    char *location;
    sf_url url;       /* if it is no file */
    bool own_origin;  /* the caller's headers may go there */
    uint32_t episode; /* of the host's throttle */
    uint64_t active_ms;
    void (*ended)(struct sf_attempt *attempt);

    /* From the transport, which calls `ended` last of all, and never from its start function. */
    void *transfer;
    void (*abort)(struct sf_attempt *attempt); /* end the transfer without calling `ended` */
    sf_reply reply;
    uint64_t skip_bytes, body_bytes; /* of the body: to pass over, and still to store */
    const char *redirect;            /* valid during `ended` */
    sf_verdict verdict;
    sf_failure failure; /* the cause, without the shard's name */
} sf_attempt;

/** Set the verdict and the cause. */
#define sf_attempt_fail(attempt, its_verdict, ...) \
    ((attempt)->verdict = (its_verdict),           \
     sf_failure_set(&(attempt)->failure, SF_CAUSE_SOURCE, __VA_ARGS__))

/** Pin the source's size and version, or check them against the pin. Returns false, with the
 * verdict set, if they differ. `bytes` may be SF_UNKNOWN. */
bool sf_attempt_pin(sf_attempt *attempt, uint64_t bytes, uint64_t version);

/** Set the verdict from attempt->reply. With SF_VERDICT_BODY, skip_bytes and body_bytes are set. */
void sf_attempt_judge(sf_attempt *attempt);

/** Where the body's next byte belongs. */
static inline uint8_t *sf_attempt_space(const sf_attempt *attempt)
{
    return attempt->request->buffer + attempt->request->received;
}

/** So many bytes were stored there. */
void sf_attempt_stored(sf_attempt *attempt, uint64_t bytes);

#endif
