#include "io/base/text.h"

#include "io/base/fs.h"

#include <errno.h>
#include <iconv.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static size_t count_lines(const char *text, size_t bytes)
{
    size_t lines = 1;
    for (size_t i = 0; i < bytes; i++)
        lines += text[i] == '\n' || (text[i] == '\r' && text[i + 1] != '\n');
    return lines;
}

int sf_text_decode(const char *data, size_t bytes, char **out, sf_failure *failure)
{
    size_t mark_bytes = strlen(BYTE_ORDER_MARK);
    if (bytes >= mark_bytes && memcmp(data, BYTE_ORDER_MARK, mark_bytes) == 0) {
        data += mark_bytes;
        bytes -= mark_bytes;
    }
    iconv_t validator = iconv_open("UTF-8", "UTF-8");
    if ((intptr_t)validator == -1)
        return sf_fail_errno(failure, errno, "prepare to read UTF-8");
    char *text = calloc(bytes + 1, 1);
    if (text) /* the copy stops at the first invalid byte */
        iconv(validator, (char *[]){(char *)data}, &(size_t){bytes}, (char *[]){text},
              &(size_t){bytes});
    iconv_close(validator);
    if (!text)
        return sf_fail_memory(failure);
    /* A NUL counts as invalid too. UTF-16 and UTF-32 without a mark are full of them. */
    size_t valid_bytes = strlen(text);
    if (valid_bytes == bytes) {
        *out = text;
        return 0;
    }
    size_t line = count_lines(text, valid_bytes);
    free(text);
    return sf_fail(
        failure, SF_CAUSE_DATA,
        "line %zu is not UTF-8 text; convert the file, for example with iconv -f UTF-16 -t UTF-8",
        line);
}

int sf_text_read_optional(const char *path, size_t max_bytes, char **out, sf_failure *failure)
{
    size_t bytes;
    char *data = (char *)sf_fs_read(path, max_bytes + 1, &bytes);
    *out = NULL;
    if (!data)
        return errno == ENOMEM ? sf_fail_memory(failure) : 0;
    int rc = bytes > max_bytes
                 ? sf_fail(failure, SF_CAUSE_DATA, "larger than the limit of %zu bytes", max_bytes)
                 : sf_text_decode(data, bytes, out, failure);
    free(data);
    if (rc < 0)
        sf_failure_prefix(failure, "%.400s", path);
    return rc;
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
