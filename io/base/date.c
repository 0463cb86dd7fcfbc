#include "io/base/date.h"

bool sf_time_parse(const char *text, time_t *out)
{
    struct tm parts = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    rest = rest && *rest ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
    if (!rest)
        return false;
    rest += strspn(rest, ".0123456789");
    if ((*rest == '+' || *rest == '-') && !strptime(rest, "%z", &zone))
        return false;
    *out = timegm(&parts) - zone.tm_gmtoff;
    return true;
}
