#include "io/naming.h"

#include <string.h>

/* "__meta__" and its like at the top, and the folder of resource forks that macOS adds. */
static bool is_metadata(const char *part, size_t bytes, bool top)
{
    if (bytes < 4 || part[0] != '_' || part[1] != '_')
        return false;
    if (bytes == strlen("__MACOSX") && memcmp(part, "__MACOSX", bytes) == 0)
        return true;
    return top && part[bytes - 1] == '_' && part[bytes - 2] == '_';
}

size_t sf_member_key_bytes(const sf_member *member)
{
    if (member->type == SF_MEMBER_OTHER)
        return 0;
    const char *end = member->name + member->name_bytes;
    const char *part = member->name;
    for (bool top = true;;) {
        const char *slash = memchr(part, '/', (size_t)(end - part));
        size_t bytes = (size_t)((slash ? slash : end) - part);
        if (is_metadata(part, bytes, top))
            return 0;
        if (!slash)
            break;
        top = top && bytes == 1 && part[0] == '.';
        part = slash + 1;
    }
    const char *dot = memchr(part, '.', (size_t)(end - part));
    return dot && dot != part ? (size_t)(dot - member->name) : 0;
}
