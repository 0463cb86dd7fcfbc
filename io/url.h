/* Shard locations. A location is an absolute path, or an http(s) URL in printable ASCII. */
#ifndef SF_IO_URL_H
#define SF_IO_URL_H

#include "io/base.h"
#include "io/failure.h"

/** Turn what a user wrote into a location that means the same in any process.
 * The caller frees *location. */
int sf_url_normalize(const char *text, char **location, sf_failure *failure);

/** The same for a path, whatever it looks like. */
int sf_path_absolute(const char *path, char **location, sf_failure *failure);

static inline bool sf_url_is_file(const char *location)
{
    return location[0] == '/';
}

/** Fit for a message: without user, password and query, and shortened if need be. */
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

#endif
