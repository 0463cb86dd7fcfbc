/* Makes a failed command's stderr fit for a message. It names the cause, but may repeat secrets. */
#ifndef SF_IO_TRANSPORTS_STDERR_REDACTION_H
#define SF_IO_TRANSPORTS_STDERR_REDACTION_H

#include "io/base/base.h"

/** Write the last line of `text` to `line`, without URLs' users and queries, and without any word
 * that the command has, or that a variable named like a secret has. Paths and names of shards
 * and the program's own name stay. */
void sf_stderr_redact(const char *text, const char *command, const char *const *environment,
                      size_t variables, char *line, size_t capacity);

#endif
