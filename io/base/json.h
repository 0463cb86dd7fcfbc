/* Reading JSON as editors and other programs save it. */
#ifndef SF_IO_BASE_JSON_H
#define SF_IO_BASE_JSON_H

#include "io/base/base.h"

#include <jansson.h>

/** Takes UTF-8, and UTF-16 with a byte order mark. Returns NULL with `error` filled. */
json_t *sf_json_parse(const char *text, size_t bytes, json_error_t *error);

/** A whole number that is not negative, written as 3, 3.0 or "3". Takes NULL. */
bool sf_json_number(const json_t *json, uint64_t *value);

/** Read the digits at *at, and move past them. */
bool sf_parse_u64(const char **at, uint64_t *value);

/** A string of any bytes. Those of a text that is not UTF-8 are written as \xNN. */
json_t *sf_json_text(const char *text);

#endif
