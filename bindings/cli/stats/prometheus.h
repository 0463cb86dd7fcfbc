/* Prints the server's status in Prometheus's text format. */
#ifndef SF_BINDINGS_CLI_STATS_PROMETHEUS_H
#define SF_BINDINGS_CLI_STATS_PROMETHEUS_H

#include "io/base/json.h"

/** Pass NULL if no server runs, which prints only "shardfeed_up 0". */
void stats_print_prometheus(const json_t *status_json);

#endif
