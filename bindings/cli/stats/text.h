/* Prints the server's status for people. */
#ifndef SF_BINDINGS_CLI_STATS_TEXT_H
#define SF_BINDINGS_CLI_STATS_TEXT_H

#include "io/base/json.h"

void stats_print_text(const json_t *status_json);

#endif
