#include "io/cloud/aws_profile.h"

#include "io/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

static bool names_section(const char *line, const char *section)
{
    static const char filler[] = " \t\"'";
    for (line++;; line++, section++) {
        line += strspn(line, filler);
        section += strspn(section, filler);
        if (!*section || *line != *section)
            return !*section && *line == ']';
    }
}

static const char *find(char *text, const char *section, const char *name)
{
    bool inside = false;
    const char *outer = ""; /* a setting without a value, under which others may be indented */
    size_t outer_indent = 0;
    for (char *line; (line = sf_text_next_line(&text));) {
        size_t indent = strspn(line, " \t");
        line = sf_text_trim(line);
        if (*line == '[') {
            inside = names_section(line, section);
            outer = "";
        }
        if (inside && !*name)
            return "";
        char *sign = line + strcspn(line, "=:");
        if (!inside || !*sign || strchr("[#;", *line))
            continue;
        *sign = 0;
        const char *value = sf_text_trim(sign + 1);
        outer = indent > outer_indent ? outer : "";
        char whole[128];
        snprintf(whole, sizeof whole, "%s%s%s", outer, *outer ? "." : "", sf_text_trim(line));
        if (*value && strcasecmp(whole, name) == 0)
            return value;
        if (!*value && !*outer) {
            outer = line;
            outer_indent = indent;
        }
    }
    return NULL;
}

char *sf_aws_setting(const char *path, const char *section, const char *name)
{
    size_t bytes;
    char *text = sf_text_read(path, 16 * SF_MIB, &bytes);
    const char *found = text ? find(text, section, name) : NULL;
    char *value = found ? strdup(found) : NULL;
    free(text);
    return value;
}
