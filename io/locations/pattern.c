#include "io/locations/pattern.h"

#include "io/locations/location.h"
#include "io/locations/url.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_GROUPS = 64
};

/* The text that is still to be expanded: a span, and a link to the text after its enclosing group.
 */
typedef struct text {
    const char *at, *end;
    const struct text *then;
} text;

typedef struct {
    sf_strings *names;
    sf_failure *failure;
    uint64_t total_bytes;
    uint64_t searched_bytes; /* in search of closing braces, which is repeated for each name */
    unsigned groups;
    char name[SF_MAX_URL_BYTES];
} expansion;

typedef struct {
    int64_t first, last, step;
    int width;
    bool letters;
} sequence;

static int expand(expansion *state, size_t used, text rest);

/* The first `wanted` outside of nested groups and escapes, or `end`. */
static const char *find_outer(const char *at, const char *end, char wanted)
{
    for (unsigned depth = 0; at < end; at++) {
        if (*at == '\\' && at + 1 < end)
            at++;
        else if (*at == wanted && depth == 0)
            break;
        else if (*at == '{')
            depth++;
        else if (*at == '}' && depth > 0)
            depth--;
    }
    return at;
}

/* *width becomes the number's width if it has leading zeros. */
static bool take_number(const char **at, int64_t *value, int *width)
{
    const char *digits = *at + (**at == '-');
    size_t count = strspn(digits, "0123456789");
    if (count == 0 || count > 18)
        return false;
    *value = strtoll(*at, NULL, 10);
    *width = digits[0] == '0' && count > 1 ? (int)(digits + count - *at) : 0;
    *at = digits + count;
    return true;
}

static bool take_dots(const char **at)
{
    if (strncmp(*at, "..", 2) != 0)
        return false;
    *at += 2;
    return true;
}

/* `end` points at the closing brace, which stops every look-ahead here. */
static bool parse_sequence(const char *at, const char *end, sequence *out)
{
    int first_width = 0;
    int last_width = 0;
    *out = (sequence){.step = 1};
    if (isalpha((uint8_t)at[0]) && strncmp(at + 1, "..", 2) == 0 && isalpha((uint8_t)at[3])) {
        out->letters = true;
        out->first = (uint8_t)at[0];
        out->last = (uint8_t)at[3];
        at += 4;
    } else if (!take_number(&at, &out->first, &first_width) || !take_dots(&at) ||
               !take_number(&at, &out->last, &last_width)) {
        return false;
    }
    out->width = first_width > last_width ? first_width : last_width;
    if (take_dots(&at) && !take_number(&at, &out->step, &last_width))
        return false;
    out->step = out->step ? llabs(out->step) : 1;
    return at == end;
}

static int fail_too_long(sf_failure *failure)
{
    return sf_fail(failure, SF_CAUSE_SETTING, "a URL may have at most %d bytes",
                   SF_MAX_URL_BYTES - 1);
}

static int expand_sequence(expansion *state, size_t used, const sequence *range, text rest)
{
    int64_t count = llabs(range->last - range->first) / range->step + 1;
    int64_t step = range->last < range->first ? -range->step : range->step;
    int rc = 0;
    for (int64_t i = 0; i < count && rc == 0; i++) {
        int64_t value = range->first + i * step;
        if (range->letters && !isalpha((int)value))
            continue;
        char *at = state->name + used;
        size_t room = sizeof state->name - used;
        int bytes = range->letters ? snprintf(at, room, "%c", (int)value)
                                   : snprintf(at, room, "%0*" PRId64, range->width, value);
        rc = (size_t)bytes < room ? expand(state, used + (size_t)bytes, rest)
                                  : fail_too_long(state->failure);
    }
    return rc;
}

static int expand_choices(expansion *state, size_t used, const char *at, const char *end, text rest)
{
    int rc = 0;
    while (at <= end && rc == 0) {
        const char *comma = find_outer(at, end, ',');
        rc = expand(state, used, (text){at, comma, &rest});
        at = comma + 1;
    }
    return rc;
}

int sf_pattern_check_total(uint64_t shards, uint64_t bytes, sf_failure *failure)
{
    if (shards <= SF_MAX_SHARDS && bytes <= SF_MAX_LIST_BYTES)
        return 0;
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "a dataset may have at most %d shards, with 256 MiB of URLs", SF_MAX_SHARDS);
}

static int emit(expansion *state, size_t used)
{
    state->total_bytes += used;
    if (sf_pattern_check_total(state->names->count + 1, state->total_bytes, state->failure) < 0)
        return SF_CAUSE_SETTING;
    if (!sf_strings_adopt(state->names, strndup(state->name, used)))
        return sf_fail_memory(state->failure);
    return 0;
}

enum {
    LITERAL = 1
};

/* Expand the group that opens at rest.at, with all that follows. Returns LITERAL for braces
 * that are not a group, such as "{1}". */
static int expand_group(expansion *state, size_t used, text rest)
{
    const char *inside = rest.at + 1;
    const char *close = find_outer(inside, rest.end, '}');
    if (close == rest.end)
        return sf_fail(state->failure, SF_CAUSE_SETTING,
                       "a '{' is never closed; write \\{ for the character itself");
    if ((state->searched_bytes += (uint64_t)(close - inside)) > UINT64_C(256) * SF_MAX_SHARDS)
        return sf_fail(state->failure, SF_CAUSE_SETTING,
                       "the pattern's braces are too intricate; list the shards in a file");
    sequence range;
    bool is_sequence = parse_sequence(inside, close, &range);
    if (!is_sequence && find_outer(inside, close, ',') == close)
        return LITERAL;
    if (state->groups == MAX_GROUPS)
        return sf_fail(state->failure, SF_CAUSE_SETTING, "a pattern may have at most %d groups",
                       MAX_GROUPS);
    rest.at = close + 1;
    state->groups++;
    int rc = is_sequence ? expand_sequence(state, used, &range, rest)
                         : expand_choices(state, used, inside, close, rest);
    state->groups--;
    return rc;
}

static int expand(expansion *state, size_t used, text rest)
{
    for (;;) {
        if (rest.at == rest.end) {
            if (!rest.then)
                return emit(state, used);
            rest = *rest.then;
            continue;
        }
        if (*rest.at == '{') {
            int rc = expand_group(state, used, rest);
            if (rc != LITERAL)
                return rc;
        } else if (*rest.at == '\\' && rest.at + 1 < rest.end) {
            rest.at++;
        }
        if (used + 1 == sizeof state->name)
            return fail_too_long(state->failure);
        state->name[used++] = *rest.at++;
    }
}

static int substitute_variables(const char *pattern, FILE *out, sf_failure *failure)
{
    while (*pattern) {
        size_t bytes = 0;
        if (strncmp(pattern, "${", 2) == 0) {
            while (isalnum((uint8_t)pattern[2 + bytes]) || pattern[2 + bytes] == '_')
                bytes++;
        }
        if (bytes == 0 || pattern[2 + bytes] != '}') {
            fputc(*pattern++, out);
            continue;
        }
        char variable[256];
        snprintf(variable, sizeof variable, "WDS_%.*s", (int)sf_min(bytes, 250), pattern + 2);
        const char *value = getenv(variable);
        if (!value)
            return sf_fail(failure, SF_CAUSE_SETTING, "the variable %s is not set", variable);
        fputs(value, out);
        pattern += bytes + 3;
    }
    return 0;
}

/* Whether "::" separates two patterns here. A command such as rsync may use "::" itself, and the
 * rest of that command must not become a name. */
static bool is_separator(const char *at, bool in_command)
{
    return sf_starts_with(at, "::") && (!in_command || at[2] == '/' || sf_url_has_scheme(at + 2));
}

/* The next "::", except in the brackets of an IPv6 address, or the end. */
static const char *find_separator(const char *at)
{
    for (bool in_command = sf_url_is_pipe(at); *at && !is_separator(at, in_command); at++) {
        size_t address = *at == '[' ? strspn(at + 1, "0123456789abcdefABCDEF:.") : 0;
        if (address && (at[address + 1] == ']' || at[address + 1] == '%'))
            at += address;
    }
    return at;
}

int sf_pattern_expand(const char *pattern, sf_strings *names, sf_failure *failure)
{
    char *whole = NULL;
    size_t whole_bytes;
    FILE *out = open_memstream(&whole, &whole_bytes);
    if (!out)
        return sf_fail_memory(failure);
    int rc = substitute_variables(pattern, out, failure);
    if (fclose(out) != 0 && rc == 0)
        rc = sf_fail_memory(failure);

    expansion state = {.names = names, .failure = failure};
    for (const char *at = whole; rc == 0;) {
        const char *joint = find_separator(at);
        rc = expand(&state, 0, (text){at, joint, NULL});
        if (!*joint)
            break;
        at = joint + 2;
    }
    free(whole);
    return rc;
}

int sf_pattern_expand_braces(const char *pattern, sf_strings *names, sf_failure *failure)
{
    expansion state = {.names = names, .failure = failure};
    return expand(&state, 0, (text){pattern, pattern + strlen(pattern), NULL});
}
