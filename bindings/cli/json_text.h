/* Names and messages in JSON output. */
#ifndef SF_BINDINGS_CLI_JSON_TEXT_H
#define SF_BINDINGS_CLI_JSON_TEXT_H

#include <jansson.h>

/** JSON is Unicode, so the high bytes of a text that is not UTF-8 are written as \xNN. Returns NULL
 * if memory is short. */
json_t *json_text(const char *text);

#endif
