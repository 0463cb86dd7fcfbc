/* The head of an HTTP reply, as both transports understand it. */
#ifndef SF_IO_TRANSPORTS_REPLY_H
#define SF_IO_TRANSPORTS_REPLY_H

#include "io/locations/access.h"
#include "io/requests/validator.h"

#define SF_UNKNOWN UINT64_MAX

typedef struct {
    int status;
    bool closes; /* the connection ends with this reply */
    bool framed; /* has a Transfer-Encoding */
    bool html;
    /* Each of these may be SF_UNKNOWN. */
    uint64_t content_bytes;
    uint64_t range_first, range_last, range_total;
    uint64_t wait_ms;              /* from Retry-After or RateLimit */
    uint64_t min_wait_ms;          /* the same without retry_date */
    int64_t date, retry_date;      /* by the server's clock, which may be wrong; or 0 */
    uint64_t quota_left, quota_ms; /* from RateLimit: requests, and until there are more */
    sf_validator validator;
    char region[SF_REGION_BYTES]; /* of an S3 bucket, or "" */
    char code[48];                /* a service's name for an error, or "" */
} sf_reply;

/** Whether the body is a range, sent as it is. */
static inline bool sf_reply_is_plain_range(const sf_reply *reply)
{
    return reply->status == 206 && !reply->framed && reply->content_bytes != SF_UNKNOWN;
}

/** A validator's `tag` for an ETag. */
uint64_t sf_etag_version(const char *etag);

/** Whether a body starts like a web page, whatever its head says. */
bool sf_reply_is_page(const char *body, size_t bytes);

/** Look for an error's code in a stretch of the XML that S3 and GCS send as its body. */
void sf_reply_find_code(sf_reply *reply, const char *body, size_t bytes);

/** Take one line of a head, with or without its line end. A status line starts the reply afresh.
 * Returns false if the line is neither a status line nor a header. */
bool sf_reply_parse_line(sf_reply *reply, const char *line, size_t bytes, time_t now);

/** Parse a head from the first bytes of a connection. Returns its length, 0 if it is not complete
 * yet, or -1 if it is no HTTP/1 head. */
int sf_reply_parse(sf_reply *reply, const char *data, size_t bytes, time_t now);

#endif
