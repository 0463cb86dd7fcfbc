/* Reads values from the server's status JSON. A missing value reads as 0, as "" or as NULL. All
 * pointers are borrowed from the object. */
#ifndef SF_BINDINGS_CLI_STATS_VALUES_H
#define SF_BINDINGS_CLI_STATS_VALUES_H

#include "io/base/json.h"

static inline double stats_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline const char *stats_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/** Returns element `nth` of the array at `key`, or NULL past its end. */
static inline const json_t *stats_item(const json_t *object, const char *key, size_t nth)
{
    return json_array_get(json_object_get(object, key), nth);
}

#endif
