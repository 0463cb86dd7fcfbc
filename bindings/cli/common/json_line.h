#ifndef SF_BINDINGS_CLI_COMMON_JSON_LINE_H
#define SF_BINDINGS_CLI_COMMON_JSON_LINE_H

#include "io/base/json.h"

#include <stdbool.h>

/** Print `value` as one line on stdout, and release it. Control characters are escaped on a
 * terminal. Returns false if memory is short or `value` is NULL, as after a failed json_pack(). */
bool json_print_line(json_t *value);

#endif
