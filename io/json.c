#include "io/json.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <string.h>

static bool starts_with(const char *text, size_t bytes, const char *mark)
{
    return bytes >= strlen(mark) && memcmp(text, mark, strlen(mark)) == 0;
}

/* Returns NULL if it cannot be done. */
static char *from_utf16(const char *text, size_t *bytes)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return NULL;
    size_t left = *bytes;
    size_t room = 2 * left;
    char *result = malloc(room);
    char *in = (char *)text;
    char *out = result;
    if (result && iconv(converter, &in, &left, &out, &room) != (size_t)-1) {
        *bytes = (size_t)(out - result);
    } else {
        free(result);
        result = NULL;
    }
    iconv_close(converter);
    return result;
}

json_t *sf_json_parse(const char *text, size_t bytes, json_error_t *error)
{
    bool is_utf16 = starts_with(text, bytes, "\xff\xfe") || starts_with(text, bytes, "\xfe\xff");
    char *converted = is_utf16 ? from_utf16(text, &bytes) : NULL;
    size_t skip = starts_with(text, bytes, "\xef\xbb\xbf") ? 3 : 0;
    json_t *json = json_loadb(converted ? converted : text + skip, bytes - skip,
                              JSON_REJECT_DUPLICATES, error);
    free(converted);
    return json;
}

bool sf_scan_number(const char **at, uint64_t *value)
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
        return sf_scan_number(&text, value) && !*text;
    double number = json_number_value(json);
    if (!json_is_number(json) || number < 0 || number >= 0x1p53)
        return false;
    *value = (uint64_t)number;
    return (double)*value == number;
}
