/* Names and messages in JSON output. */
#ifndef SF_BINDINGS_CLI_JSON_TEXT_H
#define SF_BINDINGS_CLI_JSON_TEXT_H

#include <jansson.h>
#include <stdbool.h>

/** JSON is Unicode, so the high bytes of a text that is not UTF-8 are written as \xNN. Returns NULL
 * if memory is short. */
json_t *json_text(const char *text);

/** Print a value, which may be NULL, and release it. A terminal gets no control characters. Returns
 * false if memory is short. */
bool json_print_line(json_t *value);

#endif
