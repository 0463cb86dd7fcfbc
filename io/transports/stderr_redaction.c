#include "io/transports/stderr_redaction.h"

#include "io/formats/sniff.h"
#include "io/locations/url.h"

#include <stdio.h>

enum {
    /* A shorter word is more likely an ordinary one that happens to be in the command too. */
    MIN_SECRET_BYTES = 6,
    WORD_BYTES = 2 * sizeof(sf_url_label),
};

static const char separators[] = " \t\"'`=,;:()<>[]&?@";

static bool is_secret_variable(const char *variable)
{
    static const char *const signs[] = {"TOKEN", "SECRET", "KEY", "PASS", "AUTH", "CRED", "SIG"};
    for (size_t i = 0; i < SF_COUNT(signs); i++) {
        const char *sign = strcasestr(variable, signs[i]);
        if (sign && sign < variable + strcspn(variable, "="))
            return true;
    }
    return false;
}

static bool is_secret(const char *whole, const char *command, const char *const *environment,
                      size_t variables)
{
    char word[WORD_BYTES];
    snprintf(word, sizeof word, "%s", whole);
    if (strlen(word) < MIN_SECRET_BYTES)
        return false;
    for (size_t i = 0; i < variables; i++) {
        const char *value = environment[i] + strcspn(environment[i], "=");
        if (is_secret_variable(environment[i]) && strlen(value) > MIN_SECRET_BYTES &&
            (strstr(value, word) || strstr(word, value + 1)))
            return true;
    }
    size_t bytes = strlen(word);
    while (bytes > MIN_SECRET_BYTES && strchr(".!", word[bytes - 1])) /* a sentence's end */
        word[--bytes] = 0;
    const char *found = strstr(command, word);
    return found && found != command + strlen("pipe:") && !sf_name_is_shard(word);
}

/* The caller keeps only the end of stderr, so a very long line could start in the middle of a
 * secret. It keeps far more than is shown, which makes that unlikely. */
static const char *last_line(const char *text, const char **end)
{
    *end = text + strlen(text);
    while (*end > text && (uint8_t)(*end)[-1] <= ' ')
        --*end;
    const char *start = *end;
    while (start > text && start[-1] != '\n' && start[-1] != '\r')
        start--;
    return start;
}

void sf_stderr_redact(const char *text, const char *command, const char *const *environment,
                      size_t variables, char *line, size_t capacity)
{
    const char *end;
    size_t used = 0;
    *line = 0;
    for (const char *at = last_line(text, &end); at < end && used < capacity;) {
        char word[WORD_BYTES];
        size_t bytes = sf_clamp(strcspn(at, separators), 1, (size_t)(end - at));
        bool is_url = sf_starts_with(at + bytes, "://");
        if (is_url)
            bytes = sf_min(strcspn(at, " \t\"'`"), (size_t)(end - at));
        snprintf(word, sizeof word, "%.*s", (int)bytes, at);
        sf_url_label url = sf_url_redact(word);
        const char *shown = is_url                                             ? url.text
                            : is_secret(word, command, environment, variables) ? "..."
                                                                               : word;
        used += (size_t)snprintf(line + used, capacity - used, "%s", shown);
        at += bytes;
    }
    for (char *c = line; *c; c++)
        *c = (char)((uint8_t)*c < ' ' ? ' ' : *c);
}
