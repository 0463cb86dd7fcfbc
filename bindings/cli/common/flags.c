#include "bindings/cli/common/flags.h"

#include "bindings/c/shardfeed.h"
#include "bindings/cli/common/messages.h"
#include "io/locations/location.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

static void print_flags(const flag *flags)
{
    enum {
        HELP_COLUMN = 31
    };
    for (const flag *f = flags; f && f->name; f++) {
        int width = printf("  %s %s", f->name, f->argument ? f->argument : "");
        printf("%*s%s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 1, "", f->help);
    }
}

static int print_help(const command_line *line)
{
    printf("usage: shardfeed %s\n\n%s\n\n", line->usage, line->about);
    for (size_t i = 0; i < SF_COUNT(line->tables); i++)
        print_flags(line->tables[i]);
    printf("\nexample: shardfeed %s\n", line->example);
    return EXIT_SUCCESS;
}

static const flag *find_flag(const flag *flags, const char *name, size_t bytes)
{
    for (const flag *f = flags; f && f->name; f++) {
        if (strlen(f->name) == bytes && strncmp(f->name, name, bytes) == 0)
            return f;
    }
    return NULL;
}

enum {
    MAX_NAME_BYTES = 32
};

/* Counts the insertions, deletions, substitutions and swaps of neighbours that turn `a` into `b`.
 */
static size_t edits_between(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
    size_t edits[MAX_NAME_BYTES + 1][MAX_NAME_BYTES + 1];
    for (size_t i = 0; i <= a_bytes; i++) {
        for (size_t j = 0; j <= b_bytes; j++) {
            size_t min_edits = i + j;
            if (i && j)
                min_edits = sf_min(sf_min(edits[i - 1][j], edits[i][j - 1]) + 1,
                                   edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                min_edits = sf_min(min_edits, edits[i - 2][j - 2] + 1);
            edits[i][j] = min_edits;
        }
    }
    return edits[a_bytes][b_bytes];
}

void suggestion_consider(suggestion *search, const char *name)
{
    size_t bytes = sf_min(strlen(name), MAX_NAME_BYTES);
    size_t distance =
        edits_between(search->typed, sf_min(search->bytes, MAX_NAME_BYTES), name, bytes);
    bool is_abbreviation = search->bytes > 3 && strncmp(search->typed, name, search->bytes) == 0;
    if ((distance <= sf_max(bytes / 3, 1) || is_abbreviation) &&
        (!search->name || distance < search->distance)) {
        search->name = name;
        search->distance = distance;
    }
}

static int refuse_flag(const command_line *line, const char *command, const char *word, int bytes)
{
    suggestion guess = {.typed = word, .bytes = (size_t)bytes};
    for (size_t i = 0; i < SF_COUNT(line->tables); i++) {
        for (const flag *f = line->tables[i]; f && f->name; f++)
            suggestion_consider(&guess, f->name);
    }
    suggestion_consider(&guess, "--help");
    if (guess.name)
        return report(EXIT_USAGE, "unknown flag %.*s; did you mean %s?", bytes, word, guess.name);
    return report(EXIT_USAGE, "unknown flag %.*s; see 'shardfeed %s --help'", bytes, word, command);
}

static bool read_number(const flag *f, const char *text)
{
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    if (!isdigit((uint8_t)*text) || *end || errno || (f->positive && number == 0))
        return false;
    if (f->type == FLAG_U64)
        *(uint64_t *)f->value = number;
    else
        *(uint32_t *)f->value = (uint32_t)number;
    return f->type == FLAG_U64 || number < UINT32_MAX;
}

static bool read_size(const flag *f, const char *text)
{
    uint64_t *bytes = f->value;
    *bytes = 0;
    if (strcmp(text, "auto") == 0)
        return f->positive;
    return sf_size_parse(text, bytes, NULL) == 0 && (*bytes > 0 || !f->positive);
}

static bool read_seconds(const flag *f, const char *text)
{
    char *end;
    double ms = strtod(text, &end) * 1000;
    if (end == text || *end || !(ms >= 0) || (f->positive && ms == 0))
        return false;
    *(uint32_t *)f->value = ms < UINT32_MAX ? (uint32_t)sf_max((uint64_t)ms, 1) : UINT32_MAX;
    return true;
}

static bool read_choice(const flag *f, const char *text)
{
    const char *word = f->argument;
    for (unsigned index = 0; *word; index++) {
        size_t bytes = strcspn(word, "|");
        if (strlen(text) == bytes && strncasecmp(word, text, bytes) == 0) {
            *(unsigned *)f->value = index;
            return true;
        }
        word += bytes + (word[bytes] == '|');
    }
    return false;
}

/* A shell does not expand the ~ in --output=~/x or in a quoted word, so it is expanded here. */
static bool read_path(const flag *f, const char *text)
{
    static sf_strings paths; /* never freed, so that they last as long as argv */
    char *path = sf_path_expand_home(text);
    if (!sf_strings_adopt(&paths, path))
        return false;
    *(const char **)f->value = path;
    return true;
}

/* Stores the value and returns NULL. If the text is invalid, returns what was expected instead. */
static const char *read_value(const flag *f, const char *text)
{
    switch (f->type) {
    case FLAG_SWITCH:
        *(bool *)f->value = true;
        return text ? "no value" : NULL;
    case FLAG_TEXT:
        *(const char **)f->value = text;
        return NULL;
    case FLAG_PATH:
        return read_path(f, text) ? NULL : "more memory";
    case FLAG_TEXTS:
        return sf_strings_adopt(f->value, strdup(text)) ? NULL : "more memory";
    case FLAG_U32:
    case FLAG_U64:
        if (read_number(f, text))
            return NULL;
        return f->positive ? "a positive whole number" : "a whole number";
    case FLAG_AUTO_U32:
        *(uint32_t *)f->value = 0;
        return strcmp(text, "auto") == 0 || read_number(f, text)
                   ? NULL
                   : "a positive whole number, or auto";
    case FLAG_SIZE:
        if (read_size(f, text))
            return NULL;
        return f->positive ? "a size such as 512MiB, or auto" : "a size such as 512MiB, or 0";
    case FLAG_SECONDS:
        return read_seconds(f, text) ? NULL : "a positive number of seconds";
    case FLAG_CHOICE:
        return read_choice(f, text) ? NULL : f->argument;
    }
    return NULL;
}

/* Parses the flag at argv[*at]. If its value is the next word, *at advances to that word. */
static int take_flag(const command_line *line, char **argv, int *at)
{
    const char *word = argv[*at];
    int bytes = (int)strcspn(word, "=");
    const flag *f = NULL;
    for (size_t i = 0; i < SF_COUNT(line->tables) && !f; i++)
        f = find_flag(line->tables[i], word, (size_t)bytes);
    if (!f)
        return refuse_flag(line, argv[0], word, bytes);
    const char *text = word[bytes] ? word + bytes + 1 : NULL;
    if (!text && f->type != FLAG_SWITCH) {
        text = argv[++*at];
        if (!text)
            return report(EXIT_USAGE, "%s needs a value: %s", f->name, f->argument);
    }
    const char *expected = read_value(f, text);
    if (expected)
        return report(EXIT_USAGE, "%s takes %s, not '%s'", f->name, expected, text);
    return FLAGS_PARSED;
}

int flags_parse(const command_line *line, int argc, char **argv, sf_strings *operands)
{
    int status = FLAGS_PARSED;
    bool flags_ended = false;
    for (int at = 1; at < argc && status == FLAGS_PARSED; at++) {
        const char *word = argv[at];
        if (flags_ended || word[0] != '-' || !word[1]) {
            if (!operands)
                status = report(EXIT_USAGE, "%s takes no argument '%s'", argv[0], word);
            else if (!sf_strings_adopt(operands, strdup(word)))
                status = report(EXIT_FAILURE, "out of memory");
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            status = print_help(line);
        } else {
            status = take_flag(line, argv, &at);
        }
    }
    return status;
}
