/* The loader's settings as flags, for the commands that take shards. */
#ifndef SF_BINDINGS_CLI_COMMON_SETTINGS_FLAGS_H
#define SF_BINDINGS_CLI_COMMON_SETTINGS_FLAGS_H

#include "bindings/c/shardfeed.h"
#include "bindings/cli/common/flags.h"

typedef struct {
    sf_settings settings;
    sf_strings urls, headers, required, fields; /* own the strings that `settings` points to */
} cli_settings;

typedef enum {
    SETTINGS_ACCESS = 1,  /* the format, config and split, headers, max_requests and time-outs */
    SETTINGS_RANK = 2,    /* rank and world size */
    SETTINGS_ORDER = 4,   /* the order's settings, the index, memory and the cache */
    SETTINGS_FILTERS = 8, /* filters, which SETTINGS_ORDER has too */
    SETTINGS_FIELDS = 16,
} settings_group;

/** Parse `line` with the flags of `groups` added as its last table, and take the operands as URLs.
 * Whatever the caller has put into `parsed->settings` serves as the default. Returns FLAGS_PARSED
 * or an exit status. Call cli_settings_free() either way. */
int cli_settings_parse(cli_settings *parsed, command_line line, unsigned groups, int argc,
                       char **argv);
void cli_settings_free(cli_settings *parsed);

#endif
