#include "io/base/failure.h"

#include "io/base/sanitize.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The text is sanitised, since it may hold names from shards and replies. */
static void write_text(sf_failure *failure, const char *format, va_list arguments, const char *tail)
{
    vsnprintf(failure->text, sizeof failure->text, format, arguments);
    size_t used = strlen(failure->text);
    if (tail)
        snprintf(failure->text + used, sizeof failure->text - used, ": %s", tail);
    sf_text_sanitize(failure->text);
}

void sf_failure_set(sf_failure *failure, sf_cause cause, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    failure->cause = cause;
    failure->error_class = SF_CLASS_NONE;
    write_text(failure, format, arguments, NULL);
    va_end(arguments);
}

void sf_failure_set_errno(sf_failure *failure, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    failure->cause = SF_CAUSE_SYSTEM;
    failure->error_class = SF_CLASS_NONE;
    write_text(failure, format, arguments, strerror(number));
    va_end(arguments);
}

void sf_failure_prefix(sf_failure *failure, const char *format, ...)
{
    sf_failure inner = *failure;
    va_list arguments;
    va_start(arguments, format);
    write_text(failure, format, arguments, inner.text);
    va_end(arguments);
}

void sf_failure_advise(sf_failure *failure, const char *remedy)
{
    size_t used = strlen(failure->text);
    snprintf(failure->text + used, sizeof failure->text - used, "; %s", remedy);
}

int sf_check_range(const char *name, uint64_t value, uint64_t low, uint64_t high,
                   sf_failure *failure)
{
    if (value >= low && value <= high)
        return 0;
    return sf_fail(failure, SF_CAUSE_SETTING,
                   "%s must be from %" PRIu64 " to %" PRIu64 ", not %" PRIu64, name, low, high,
                   value);
}
