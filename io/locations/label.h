/* The names by which locations appear in messages, states and indexes. */
#ifndef SF_IO_LOCATIONS_LABEL_H
#define SF_IO_LOCATIONS_LABEL_H

/** Fit for a message: without user, password and query, and shortened if need be. Of a command only
 * the program and the shard's name remain. */
typedef struct {
    char text[400];
} sf_url_label;

sf_url_label sf_url_redact(const char *url);

/** The last component of a location's path, which stays the same wherever the shard is moved. */
sf_url_label sf_url_file_name(const char *location);

#endif
