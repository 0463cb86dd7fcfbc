#include "io/formats/jsonl/json_head.h"

typedef struct {
    const uint8_t *at, *end;
} text;

static bool is_one_of(uint8_t c, const char *set)
{
    return c != 0 && strchr(set, c);
}

static bool starts_with_one_of(text rest, const char *set)
{
    return rest.at < rest.end && is_one_of(*rest.at, set);
}

static text trimmed(text whole)
{
    while (starts_with_one_of(whole, " \t\r\n"))
        whole.at++;
    while (whole.at < whole.end && is_one_of(whole.end[-1], " \t\r\n"))
        whole.end--;
    return whole;
}

static text content_of(const uint8_t *head, size_t bytes)
{
    bool has_mark = bytes >= 3 && memcmp(head, "\xef\xbb\xbf", 3) == 0;
    return trimmed((text){head + (has_mark ? 3 : 0), head + bytes});
}

static const uint8_t *first_line_end(text content)
{
    const uint8_t *feed = memchr(content.at, '\n', (size_t)(content.end - content.at));
    return feed ? feed : content.end;
}

/* Without a byte order mark, every other byte of the first two characters is zero. */
static bool is_utf16(const uint8_t *head, size_t bytes)
{
    if (bytes < 4)
        return false;
    bool has_mark = memcmp(head, "\xff\xfe", 2) == 0 || memcmp(head, "\xfe\xff", 2) == 0;
    return has_mark || (is_one_of(head[0], "{[") && !head[1] && head[2] && !head[3]) ||
           (!head[0] && is_one_of(head[1], "{[") && !head[2] && head[3]);
}

/* Within a string, the quotes around the name would be escaped. */
static bool has_name(text content, const char *quoted)
{
    const uint8_t *found =
        memmem(content.at, (size_t)(content.end - content.at), quoted, strlen(quoted));
    return found && starts_with_one_of(trimmed((text){found + strlen(quoted), content.end}), ":");
}

sf_container sf_json_head_container(const uint8_t *head, size_t bytes)
{
    if (is_utf16(head, bytes))
        return SF_CONTAINER_UTF16;
    text content = content_of(head, bytes);
    if (bytes > 0 && content.at == content.end) /* Only JSON Lines may start with blank lines. */
        return SF_CONTAINER_JSONL;
    if (!starts_with_one_of(content, "{["))
        return SF_CONTAINER_UNKNOWN;
    text inside = trimmed((text){content.at + 1, content.end});
    uint8_t line_ending = trimmed((text){content.at, first_line_end(content)}).end[-1];
    text further = trimmed((text){first_line_end(content), content.end});
    bool has_lines = further.at < further.end;
    if (*content.at == '[') {
        /* An array that is followed by further lines is only a bad line. */
        bool is_one_array =
            starts_with_one_of(inside, "{[\"]") && !(has_lines && line_ending == ']');
        return is_one_array ? SF_CONTAINER_JSON_ARRAY : SF_CONTAINER_UNKNOWN;
    }
    if (inside.at < inside.end && !starts_with_one_of(inside, "\"}"))
        return SF_CONTAINER_UNKNOWN;
    bool has_second_row = has_lines && *further.at == '{' && further.at[-1] == '\n';
    if (!(has_second_row && line_ending == '}') &&
        (has_name(content, "\"shardlist\"") || has_name(content, "\"wids_version\"")))
        return SF_CONTAINER_WIDS;
    /* A first line that is only cut short is followed by another row. */
    bool is_document = has_lines && is_one_of(line_ending, "{[,:") && !has_second_row;
    return is_document ? SF_CONTAINER_JSON_DOCUMENT : SF_CONTAINER_JSONL;
}
