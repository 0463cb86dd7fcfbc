/* Shard locations. A location is an absolute path, an http(s) URL in printable ASCII,
 * "s3://bucket/key" or "gs://bucket/key" with the key as it is, or "pipe:" and a command. */
#ifndef SF_IO_LOCATIONS_URL_H
#define SF_IO_LOCATIONS_URL_H

#include "io/base/base.h"
#include "io/base/failure.h"

typedef enum {
    SF_SCHEME_NONE, /* no location */
    SF_SCHEME_FILE,
    SF_SCHEME_HTTP,
    SF_SCHEME_S3,
    SF_SCHEME_GS,
    SF_SCHEME_PIPE,
} sf_scheme;

sf_scheme sf_url_scheme(const char *location);

static inline bool sf_url_is_file(const char *location)
{
    return location[0] == '/';
}

static inline bool sf_url_is_pipe(const char *location)
{
    return sf_starts_with(location, "pipe:");
}

static inline bool sf_url_is_s3(const char *location)
{
    return sf_starts_with(location, "s3://");
}

static inline bool sf_url_is_in_bucket(const char *location)
{
    return sf_url_is_s3(location) || sf_starts_with(location, "gs://");
}

/** Whether a text is a well-formed s3 or gs location, with a bucket and a slash after it. */
bool sf_url_has_bucket(const char *text);

/** The key of an s3 or gs location. Its bucket starts at SF_BUCKET_AT, and ends at the slash before
 * the key. */
const char *sf_url_key(const char *location);
#define SF_BUCKET_AT (sizeof "s3://" - 1)

static inline bool sf_url_needs_escape(char c)
{
    return (uint8_t)c <= ' ' || (uint8_t)c >= 0x7f;
}

/** Percent-encode all but letters, digits, "-._~" and `kept`. Returns NULL if memory is short. */
char *sf_url_encode(const char *text, const char *kept);
/** Percent-decode in place. "%00" is left as it is. */
void sf_url_decode(char *text);

/** Parts of an http(s) URL. The pointers point into the URL. */
typedef struct {
    bool secure, has_user;
    const char *authority; /* host and port as written */
    size_t authority_bytes;
    size_t host_bytes; /* the authority without its port */
    uint16_t port;
    const char *path; /* with the query; may be empty */
    char origin[280]; /* "scheme://host:port" in lower case */
} sf_url;

/** Returns false unless `text` is an http(s) URL in printable ASCII. */
bool sf_url_split(const char *text, sf_url *url);

/** The host in the authority that starts at `at`, past any user and password. */
const char *sf_url_skip_user(const char *at);

/** Whether a URL lies under an endpoint, which may be empty. */
static inline bool sf_url_is_under(const char *url, const char *endpoint)
{
    return *endpoint && sf_starts_with(url, endpoint) &&
           sf_starts_with(url + strlen(endpoint), "/");
}

/** Whether two remote locations have the same origin, or the same bucket. */
bool sf_url_same_host(const char *a, const char *b);

/** The name under which a location appears in messages, states and indexes. */
typedef struct {
    char text[400];
} sf_url_label;

/** A location as messages may show it: without user, password and query, and shortened if it is
 * long. Of a command, only the program and the shard's name remain. */
sf_url_label sf_url_redact(const char *url);

/** The last component of a location's path, which stays the same wherever the shard is moved. */
sf_url_label sf_url_file_name(const char *location);

#endif
