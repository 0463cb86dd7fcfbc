/* The loader's settings as flags, for the commands that take shards. */
#ifndef SF_BINDINGS_CLI_SETTINGS_FLAGS_H
#define SF_BINDINGS_CLI_SETTINGS_FLAGS_H

#include "bindings/c/shardfeed.h"
#include "bindings/cli/flags.h"

typedef struct {
    sf_settings settings;
    sf_strings urls, headers, required;
} cli_request;

typedef enum {
    REQUEST_ACCESS = 1, /* how the shards are reached */
    REQUEST_RANK = 2,
    REQUEST_ORDER = 4,
} request_flags;

/** Parse `line` with those groups of flags added. Settings that are already set are defaults.
 * Returns as flags_parse() does. Free the request in any case. */
int request_parse(cli_request *r, command_line line, unsigned groups, int argc, char **argv);
void request_free(cli_request *r);

#endif
