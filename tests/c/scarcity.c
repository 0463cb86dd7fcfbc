#include "tests/c/scarcity.h"

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>

static _Thread_local uint64_t valid_left, failing_left;
static _Thread_local bool has_struck;

void scarcity_begin(uint64_t valid, uint64_t failing)
{
    valid_left = valid;
    failing_left = failing;
    has_struck = false;
}

bool scarcity_has_struck(void)
{
    return has_struck;
}

bool scarcity_end(void)
{
    bool struck = has_struck;
    scarcity_begin(0, 0);
    return struck;
}

static bool fails(void)
{
    if (valid_left > 0 || failing_left == 0) {
        valid_left -= valid_left > 0;
        return false;
    }
    failing_left--;
    errno = ENOMEM;
    return has_struck = true;
}

#define WRAP(type, name, failure, parameters, arguments)      \
    type __real_##name parameters;                            \
    type __wrap_##name parameters;                            \
    type __wrap_##name parameters                             \
    {                                                         \
        return fails() ? (failure) : __real_##name arguments; \
    }

// clang-format off
WRAP(void *, malloc, NULL, (size_t bytes), (bytes))
WRAP(void *, calloc, NULL, (size_t count, size_t bytes), (count, bytes))
WRAP(void *, realloc, NULL, (void *block, size_t bytes), (block, bytes))
WRAP(void *, reallocarray, NULL, (void *block, size_t count, size_t bytes), (block, count, bytes))
WRAP(char *, strdup, NULL, (const char *text), (text))
WRAP(char *, strndup, NULL, (const char *text, size_t bytes), (text, bytes))
WRAP(int, vasprintf, -1, (char **text, const char *format, va_list list), (text, format, list))
// clang-format on

int __wrap_asprintf(char **text, const char *format, ...);
int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list list;
    va_start(list, format);
    int bytes = __wrap_vasprintf(text, format, list);
    va_end(list);
    return bytes;
}
