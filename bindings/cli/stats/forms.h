/* A server's overview, for people and for Prometheus. */
#ifndef SF_BINDINGS_CLI_STATS_FORMS_H
#define SF_BINDINGS_CLI_STATS_FORMS_H

#include "io/base/json.h"

void stats_print_text(const json_t *overview);
/** NULL stands for no server. */
void stats_print_prometheus(const json_t *overview);

static inline double stats_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline const char *stats_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/** NULL past the end of the list. */
static inline const json_t *stats_item(const json_t *object, const char *key, size_t nth)
{
    return json_array_get(json_object_get(object, key), nth);
}

#endif
