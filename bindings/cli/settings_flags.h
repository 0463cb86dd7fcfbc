/* The loader's settings as flags, for the commands that take shards. */
#ifndef SF_BINDINGS_CLI_SETTINGS_FLAGS_H
#define SF_BINDINGS_CLI_SETTINGS_FLAGS_H

#include "bindings/c/shardfeed.h"
#include "bindings/cli/flags.h"

typedef struct {
    sf_settings settings;
    sf_strings urls, headers, required; /* own the strings that `settings` points to */
} cli_request;

typedef enum {
    REQUEST_ACCESS = 1, /* headers, max_requests and time-outs */
    REQUEST_RANK = 2,   /* rank and world size */
    REQUEST_ORDER = 4,  /* the order's settings, the index, memory and the cache */
} request_flags;

/** Parse `line` with the flags of `groups` added as its last table, and take the operands as URLs.
 * Whatever the caller has put into `parsed->settings` serves as the default. Returns FLAGS_PARSED
 * or an exit status. Call cli_settings_free() either way. */
int request_parse(cli_request *r, command_line line, unsigned groups, int argc, char **argv);
void request_free(cli_request *r);

#endif
