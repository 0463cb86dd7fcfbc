#include "bindings/cli/json_text.h"

#include <stdint.h>
#include <string.h>

json_t *json_text(const char *text)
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
