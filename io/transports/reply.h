/* The head of an HTTP reply, as both HTTP transports understand it. */
#ifndef SF_IO_TRANSPORTS_REPLY_H
#define SF_IO_TRANSPORTS_REPLY_H

#include "io/locations/access.h"

#define SF_UNKNOWN UINT64_MAX

/** What a reply, a listing or stat() says about a file's version. Unknown members are 0. */
typedef struct {
    uint64_t tag;      /* a hash of the generation or ETag, or a local file's modification time */
    uint32_t modified; /* a hash of Last-Modified */
    uint32_t is_weak;  /* the ETag may stay when the bytes change */
    int64_t modified_s, date_s; /* Last-Modified and Date, by the server's clock */
    uint64_t inode, ctime_ns;   /* of a local file */
} sf_validator;

typedef struct {
    int status;
    bool closes; /* the connection ends with this reply */
    bool framed; /* has a Transfer-Encoding */
    bool html;
    bool has_generation;             /* of an object in GCS, which stands in for the ETag */
    bool is_stored_gzip, is_encoded; /* what GCS says of the object, and Content-Encoding */
    /* Each of these may be SF_UNKNOWN. */
    uint64_t content_bytes;
    uint64_t range_first, range_last, range_total;
    uint64_t wait_ms;              /* from Retry-After or RateLimit */
    uint64_t min_wait_ms;          /* the same, ignoring a Retry-After that is a date */
    int64_t date, retry_date;      /* by the server's clock, which may be wrong; or 0 */
    uint64_t quota_left, quota_ms; /* from RateLimit: requests left, and the time until renewal */
    sf_validator validator;
    char region[SF_REGION_BYTES]; /* of an S3 bucket, or "" */
    char code[48];                /* a provider's name for an error, or "" */
    char message[200];            /* its words for it, which may repeat credentials; or "" */
} sf_reply;

/** Whether the body is a range of known length, without a transfer encoding. */
static inline bool sf_reply_is_plain_range(const sf_reply *reply)
{
    return reply->status == 206 && !reply->framed && reply->content_bytes != SF_UNKNOWN;
}

/** A validator's `tag` for an ETag or a generation. */
uint64_t sf_etag_version(const char *etag);

/** Whether a body starts like a web page, whatever its head says. */
bool sf_reply_is_page(const char *body, size_t bytes);

/** Look for an error's code and message in a stretch of the XML that the stores send as its body.
 */
void sf_reply_read_error(sf_reply *reply, const char *body, size_t bytes);

/** Take one line of a head, with or without its line end. A status line starts the reply afresh.
 * Returns false if the line is neither a status line nor a header. */
bool sf_reply_parse_line(sf_reply *reply, const char *line, size_t bytes, time_t now);

/** Parse a head from the first bytes of a connection. Returns its length, 0 if it is not complete
 * yet, or -1 if it is not an HTTP/1 head. */
int sf_reply_parse(sf_reply *reply, const char *data, size_t bytes, time_t now);

#endif
