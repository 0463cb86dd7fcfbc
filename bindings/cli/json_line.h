#ifndef SF_BINDINGS_CLI_JSON_LINE_H
#define SF_BINDINGS_CLI_JSON_LINE_H

#include "io/base/json.h"

#include <stdbool.h>

/** Print a value, which may be NULL, and release it. A terminal gets no control characters. Returns
 * false if memory is short. */
bool json_print_line(json_t *value);

#endif
