/* Reading JSON as editors and other programs save it. */
#ifndef SF_IO_BASE_JSON_H
#define SF_IO_BASE_JSON_H

#include "io/base/base.h"

#include <jansson.h>

/** Parse UTF-8, with or without a byte order mark. The caller owns the result. Returns NULL with
 * `error` filled on failure. If the text is not UTF-8, error->line is -1 and error->text has the
 * line. */
json_t *sf_json_parse(const char *text, size_t bytes, json_error_t *error);

/** Read a non-negative integer, written as 3, 3.0 or "3". Returns false for anything else, and if
 * `json` is NULL. */
bool sf_json_number(const json_t *json, uint64_t *value);

/** Read the digits at *at, and move past them. Returns false if there are none, or on overflow. */
bool sf_parse_u64(const char **at, uint64_t *value);

/** Make a JSON string of any text. If it is not UTF-8, bytes above 127 are written as \xNN.
 * Returns NULL if memory is short. */
json_t *sf_json_text(const char *text);

#endif
