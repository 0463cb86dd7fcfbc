/* One HTTP exchange, file read or run of a command. A transfer holds everything that a transport
 * needs, and the transport reaches its owner only through the transfer's callbacks:
 *
 *   start -> [header ...] -> judge -> [sink] stored ... [nears_end] ... -> ended
 *
 * A transfer that fails goes straight to `ended`. All callbacks run on the reactor's thread.
 *
 * Each transport has a start function. If that returns true, the transport calls `ended` once,
 * later, unless the owner calls `abort` first. If it returns false, the transfer is already over
 * with its outcome set, and `ended` is not called. */
#ifndef SF_IO_TRANSPORTS_TRANSFER_H
#define SF_IO_TRANSPORTS_TRANSFER_H

#include "io/base/vector.h"
#include "io/reactor/lent_buffer.h"
#include "io/reactor/reactor.h"
#include "io/transports/addresses.h"
#include "io/transports/reply.h"

#define SF_USER_AGENT "shardfeed/" SF_VERSION
/* A reply that brings less than this within stall_timeout counts as stalled. */
#define SF_MIN_PROGRESS_BYTES (16 * SF_KIB)

typedef enum {
    SF_OUTCOME_BODY,      /* The reply is good so far. */
    SF_OUTCOME_RETRY,     /* The fault is transient. */
    SF_OUTCOME_PAGE,      /* An HTML page came in place of the shard, which may be transient. */
    SF_OUTCOME_MISMATCH,  /* The shard seems to have changed, but the reply may be at fault. */
    SF_OUTCOME_DISPUTED,  /* The ETag is another, as it may be on a replica with the same bytes. */
    SF_OUTCOME_THROTTLED, /* The status is 429 or 503. */
    SF_OUTCOME_REDIRECT,  /* `redirect` holds the new URL. */
    SF_OUTCOME_REFUSED,   /* The refusal is final, unless a signed URL or a key has expired. */
    SF_OUTCOME_FATAL,     /* No retry can help. */
    SF_OUTCOME_USE_CURL,  /* Nothing failed, but the fast path cannot handle this exchange. */
    SF_OUTCOME_AGAIN,     /* Nothing failed: repeat at once, as after a closed idle connection. */
} sf_outcome;

typedef struct sf_transfer {
    /* The owner sets these before the start, and leaves all other members zero. */
    sf_reactor *reactor;
    const sf_access *access;
    char *location; /* an http(s) URL, a path or a pipe */
    sf_url url;     /* the parts of `location`, if it is a URL */
    sf_route route;
    sf_strings headers;
    uint64_t offset, bytes; /* `bytes` is SF_UNKNOWN for everything from `offset` on */
    bool sends_range;       /* whether to send a Range header */
    bool needs_new_connection;
    uint8_t *buffer;      /* receives the bytes from `offset` on, unless there is a sink */
    sf_lent_buffer *lent; /* if it is set, a file's bytes reach `buffer` only through this */
    uint64_t active_ms;   /* the time of the start; the transport moves it as bytes arrive */
    uint64_t lead_ms; /* how long before the body's likely end to call `nears_end`; 0 for never */
    uint64_t follows; /* the `invitation` of a transfer whose connection to share, or 0 */

    /** Receives each line of the reply's head, from libcurl only. May be NULL. */
    void (*header)(struct sf_transfer *transfer, const char *line, size_t bytes);
    /** Called once `reply` is complete. The owner sets `outcome`, `skip_bytes` and `body_bytes`.
     * A file is described as a reply with status 0, both before and after it is read. A pipe has no
     * reply, and is not judged. */
    void (*judge)(struct sf_transfer *transfer);
    /** Takes the body in place of `buffer`, or is NULL. Returns 0, a negative cause with
     * `failure` filled, or SF_PENDING if it has taken the bytes and wants no more until `resume`.
     */
    int (*sink)(struct sf_transfer *transfer, const uint8_t *data, size_t bytes);
    /** Reports that `stored_bytes` has grown by `bytes`. */
    void (*stored)(struct sf_transfer *transfer, uint64_t bytes);
    /** The fast path has set `invitation`, with which one other transfer may send its request now,
     * and get its reply after this one's. */
    void (*nears_end)(struct sf_transfer *transfer);
    /** The transport has released its resources, and the owner may free the transfer. */
    void (*ended)(struct sf_transfer *transfer);

    /* The transport sets these. */
    void *state;
    /** Stop the transfer. On return no callback will run, and the buffer is no longer written. */
    void (*abort)(struct sf_transfer *transfer);
    /** Run the callbacks for what has happened on an I/O thread, except `ended`. May be NULL. */
    void (*poll)(struct sf_transfer *transfer);
    /** Go on after the sink has asked for a pause. */
    void (*resume)(struct sf_transfer *transfer);
    bool is_paused;
    sf_reply reply;
    sf_address peer; /* that the transfer was connected to, if known; valid once it is over */
    sf_name_status name_status;      /* of the host's name, or the proxy's */
    const char *redirect;            /* valid only during `ended` */
    uint64_t skip_bytes, body_bytes; /* the body's bytes still to discard, and then to store */
    uint64_t stored_bytes;
    uint64_t invitation;  /* names the connection for a follower, from `nears_end` on; or 0 */
    uint64_t quiet_bytes; /* the bytes that have arrived since `active_ms` */
    bool was_sent;        /* libcurl got the request to the host */
    bool is_unreachable;  /* the fast path could not connect */
    bool is_fast;         /* the fast path receives the body straight into `buffer` */
    bool is_too_long;     /* the request does not fit the fast path's buffer */
    bool has_short_body;  /* the body ended cleanly while `body_bytes` was above 0 */
    sf_outcome outcome;
    sf_failure failure; /* the cause, without the shard's name */
} sf_transfer;

/** Set the outcome, and the failure's text from a format. */
#define sf_transfer_fail(transfer, new_outcome, ...) \
    ((transfer)->outcome = (new_outcome),            \
     sf_failure_set(&(transfer)->failure, SF_CAUSE_SOURCE, __VA_ARGS__))

typedef struct {
    char text[48];
} sf_range_text;

/** What follows "bytes=" in the transfer's Range header. */
sf_range_text sf_transfer_range(const sf_transfer *transfer);

/* The functions below are for transports. */

/** Where in the buffer the body's next byte belongs. */
static inline uint8_t *sf_transfer_space(const sf_transfer *transfer)
{
    return transfer->buffer + transfer->stored_bytes;
}

/** Account for bytes that the transport has written at sf_transfer_space(). */
void sf_transfer_stored(sf_transfer *transfer, uint64_t bytes);

/** Discard, copy or sink the body's next bytes. Returns how many of them were expected, or 0 with
 * the outcome set if the sink fails. */
size_t sf_transfer_take(sf_transfer *transfer, const uint8_t *data, size_t bytes);

#endif
