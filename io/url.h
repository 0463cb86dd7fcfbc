/* Shard locations. A location is an absolute path, an http(s) URL in printable ASCII,
 * "s3://bucket/key" or "gs://bucket/key" with the key as it is, or "pipe:" and a command. */
#ifndef SF_IO_URL_H
#define SF_IO_URL_H

#include "io/base.h"
#include "io/failure.h"

typedef enum {
    SF_SCHEME_NONE, /* no location */
    SF_SCHEME_FILE,
    SF_SCHEME_HTTP,
    SF_SCHEME_S3,
    SF_SCHEME_GS,
    SF_SCHEME_PIPE,
} sf_scheme;

sf_scheme sf_url_scheme(const char *location);

/** Turn what a user wrote into a location that means the same in any process.
 * The caller frees *location. */
int sf_url_normalize(const char *text, char **location, sf_failure *failure);

/** Whether sf_url_normalize() takes it for anything but a path. */
bool sf_url_has_scheme(const char *text);

/** sf_url_normalize() for a path, whatever it looks like. */
int sf_path_absolute(const char *path, char **location, sf_failure *failure);

static inline bool sf_url_is_file(const char *location)
{
    return location[0] == '/';
}

static inline bool sf_url_is_pipe(const char *location)
{
    return sf_starts_with(location, "pipe:");
}

/** The key of an s3 or gs location. Its bucket starts at SF_BUCKET_AT, and ends one before. */
const char *sf_url_key(const char *location);
#define SF_BUCKET_AT (sizeof "s3://" - 1)

/** Percent-encode all but letters, digits, "-._~" and `kept`. Returns NULL if memory is short. */
char *sf_url_encode(const char *text, const char *kept);
/** In place. */
void sf_url_decode(char *text);

/** Fit for a message: without user, password and query, and shortened if need be. Of a command only
 * the program and the shard's name remain. */
typedef struct {
    char text[400];
} sf_url_label;

sf_url_label sf_url_redact(const char *url);

/** The last component of a location's path, which stays the same wherever the shard is moved. */
sf_url_label sf_url_file_name(const char *location);

/** Parts of an http(s) URL. The pointers lead into it. */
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

/** Whether two remote locations have the same origin, or the same bucket. */
bool sf_url_same_host(const char *a, const char *b);

#endif
