#include "bindings/c/error.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

/* Returns 0 for an unknown unit. */
static uint64_t unit_bytes(const char *unit)
{
    static const char prefixes[] = "kmgt";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((uint8_t)*unit++));
    bool decimal = strcasecmp(unit, "B") == 0;
    if (!prefix ||
        !(decimal || !*unit || strcasecmp(unit, "i") == 0 || strcasecmp(unit, "iB") == 0))
        return 0;
    uint64_t bytes = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        bytes *= decimal ? 1000 : 1024;
    return bytes;
}

/* Not strtod, whose decimal point depends on the locale. */
static bool parse(const char *at, uint64_t *bytes)
{
    enum {
        MAX_DIGITS = 18,
        MAX_DECIMALS = 6
    };
    uint64_t whole = 0;
    uint64_t fraction = 0;
    uint64_t scale = 1;
    int digits = 0;
    at += strspn(at, " ");
    for (; isdigit((uint8_t)*at) && digits < MAX_DIGITS; at++, digits++)
        whole = whole * 10 + (uint64_t)(*at - '0');
    if (*at == '.') {
        for (int i = 0; isdigit((uint8_t)*++at) && i < MAX_DECIMALS; i++, digits++, scale *= 10)
            fraction = fraction * 10 + (uint64_t)(*at - '0');
    }
    uint64_t unit = unit_bytes(at + strspn(at, " "));
    if (digits == 0 || unit == 0 || whole >= UINT64_MAX / unit)
        return false;
    *bytes = whole * unit + fraction * unit / scale;
    return true;
}

int sf_size_parse(const char *text, uint64_t *bytes, sf_error *err)
{
    if (parse(text, bytes))
        return 0;
    sf_failure failure;
    int rc = sf_fail(&failure, SF_CAUSE_SETTING, "'%s' is not a size such as 4096 or 512MiB", text);
    return sf_report(rc, &failure, err);
}
