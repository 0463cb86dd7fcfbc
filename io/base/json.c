#include "io/base/json.h"

#include "io/base/text.h"

#include <ctype.h>
#include <errno.h>

json_t *sf_json_parse(const char *text, size_t bytes, json_error_t *error)
{
    char *plain;
    sf_failure failure;
    if (sf_text_decode(text, bytes, &plain, &failure) < 0) {
        *error = (json_error_t){.line = -1};
        snprintf(error->text, sizeof error->text, "%.*s", (int)sizeof error->text - 1,
                 failure.text);
        return NULL;
    }
    json_t *json = json_loads(plain, JSON_REJECT_DUPLICATES, error);
    free(plain);
    return json;
}

bool sf_parse_u64(const char **at, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(*at, &end, 10);
    bool valid = isdigit((uint8_t)**at) && errno == 0;
    *at = end;
    return valid;
}

bool sf_json_number(const json_t *json, uint64_t *value)
{
    const char *text = json_string_value(json);
    if (text)
        return sf_parse_u64(&text, value) && !*text;
    double number = json_number_value(json);
    if (!json_is_number(json) || number < 0 || number >= 0x1p53)
        return false;
    *value = (uint64_t)number;
    return (double)*value == number;
}

json_t *sf_json_text(const char *text)
{
    json_t *string = json_string(text);
    char *escaped = string ? NULL : malloc(4 * strlen(text) + 1);
    if (!escaped)
        return string;
    for (char *out = escaped; *text; text++)
        out += sprintf(out, (uint8_t)*text < 0x80 ? "%c" : "\\x%02x", (uint8_t)*text);
    string = json_string(escaped);
    free(escaped);
    return string;
}
