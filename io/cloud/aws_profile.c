/* inih is usually built to cut lines at 200 bytes and sections' names at 50, and to treat " ;" as a
 * comment. Session tokens and generated profile names are longer, and credential_process may hold a
 * semicolon. So inih is shown only the start of each line, from which it tells settings from
 * comments and finds their names. Values and sections' names are taken from the whole line. */
#include "io/cloud/aws_profile.h"

#include "io/base/text.h"

#include <ini.h>

typedef struct {
    sf_aws_file *file;
    char *rest;
    char *line; /* the one that inih is parsing, trimmed */
    size_t indent;
    const char *section;
    const char *outer; /* a setting without a value, under which others may be indented; or "" */
    size_t outer_indent;
    bool short_of_memory;
} parser;

static void add(parser *p, const char *name, const char *value)
{
    sf_strings *entries = &p->file->entries;
    p->short_of_memory =
        !sf_strings_adopt(entries, strdup(p->section)) ||
        !sf_strings_adopt(entries, sf_printed("%s%s%s", p->outer, *p->outer ? "." : "", name)) ||
        !sf_strings_adopt(entries, strdup(value));
}

static char *next_line(char *buffer, int capacity, void *user)
{
    parser *p = user;
    char *line = p->short_of_memory ? NULL : sf_text_next_line(&p->rest);
    if (!line)
        return NULL;
    /* The indent is removed, since inih would take such a line for more of the previous value. */
    p->indent = strspn(line, " \t");
    p->line = sf_text_trim(line);
    snprintf(buffer, (size_t)capacity - 1, "%s", p->line);
    if (*p->line == '[') {
        p->line[strcspn(p->line, "]")] = 0;
        p->section = p->line + 1;
        p->outer = "";
        add(p, "", "");
    }
    return buffer;
}

static int on_setting(void *user, const char *cut_section, const char *name, const char *cut_value)
{
    (void)cut_section;
    (void)cut_value;
    parser *p = user;
    char *sign = strpbrk(p->line, "=:");
    if (!sign || !*name)
        return true;
    const char *value = sf_text_trim(sign + 1);
    if (p->indent <= p->outer_indent)
        p->outer = "";
    if (*value) {
        add(p, name, value);
    } else if (!*p->outer) {
        p->line[strlen(name)] = 0;
        p->outer = p->line;
        p->outer_indent = p->indent;
    }
    return true;
}

int sf_aws_file_read(sf_aws_file *file, const char *path, sf_failure *failure)
{
    *file = (sf_aws_file){0};
    char *text;
    int rc = sf_text_read_optional(path, 16 * SF_MIB, &text, failure);
    if (!text)
        return rc;
    parser p = {.file = file, .rest = text, .section = "", .outer = ""};
    /* A positive result is a malformed line. It is skipped, since it may be in another profile. */
    rc = ini_parse_stream(next_line, &p, on_setting, &p);
    free(text);
    if (rc >= 0 && !p.short_of_memory)
        return 0;
    sf_aws_file_clear(file);
    return sf_fail_memory(failure);
}

void sf_aws_file_clear(sf_aws_file *file)
{
    sf_strings_free(&file->entries);
}

static bool is_same_section(const char *a, const char *b)
{
    static const char ignored[] = " \t\"'";
    for (;; a++, b++) {
        a += strspn(a, ignored);
        b += strspn(b, ignored);
        if (!*a || *a != *b)
            return *a == *b;
    }
}

const char *sf_aws_setting(const sf_aws_file *file, const char *section, const char *name)
{
    char *const *entries = file->entries.items;
    for (size_t i = 0; i < file->entries.count; i += 3) {
        if (is_same_section(entries[i], section) && strcasecmp(entries[i + 1], name) == 0)
            return entries[i + 2];
    }
    return NULL;
}
