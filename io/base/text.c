#include "io/base/text.h"

#include "io/base/fs.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>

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
    char *result = malloc(room + 1);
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

char *sf_text_plain(const char *text, size_t *bytes)
{
    bool is_utf16 = starts_with(text, *bytes, "\xff\xfe") || starts_with(text, *bytes, "\xfe\xff");
    char *plain = is_utf16 ? from_utf16(text, bytes) : NULL;
    if (!plain) {
        size_t skip = starts_with(text, *bytes, "\xef\xbb\xbf") ? 3 : 0;
        *bytes -= skip;
        plain = malloc(*bytes + 1);
        if (!plain)
            return NULL;
        memcpy(plain, text + skip, *bytes);
    }
    plain[*bytes] = 0;
    return plain;
}

char *sf_text_read(const char *path, size_t max_bytes, size_t *bytes)
{
    uint8_t *saved = sf_fs_read(path, max_bytes + 1, bytes);
    if (!saved)
        return NULL;
    bool fits = *bytes <= max_bytes;
    char *plain = fits ? sf_text_plain((const char *)saved, bytes) : NULL;
    free(saved);
    errno = fits ? ENOMEM : EFBIG;
    return plain;
}

char *sf_text_next_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    *rest = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
    *end = 0;
    return line;
}

char *sf_text_trim(char *text)
{
    static const char space[] = " \t\r\n";
    text += strspn(text, space);
    size_t bytes = strlen(text);
    while (bytes > 0 && strchr(space, text[bytes - 1]))
        bytes--;
    text[bytes] = 0;
    return text;
}

bool sf_text_is_control(const char *text, size_t at)
{
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[at] == 0xc2) /* U+0080 to U+009F */
        return bytes[at + 1] >> 5 == 4;
    if (bytes[at] >> 5 == 4) /* the same, also in an 8-bit encoding */
        return at == 0 || bytes[at - 1] < 0x80 || bytes[at - 1] == 0xc2;
    return bytes[at] < ' ' || bytes[at] == 0x7f;
}

void sf_text_sanitize(char *text)
{
    for (size_t at = 0; text[at]; at++) {
        if (sf_text_is_control(text, at))
            text[at] = '?';
    }
}
