#include "io/formats/tar/naming.h"

#include <string.h>
#include <strings.h>

/* Metadata is a name like "__meta__" at the top level, or the folder of resource forks that macOS
 * adds at any level. */
static bool is_metadata(const char *part, size_t bytes, bool top)
{
    if (bytes < 4 || part[0] != '_' || part[1] != '_')
        return false;
    if (bytes == strlen("__MACOSX") && memcmp(part, "__MACOSX", bytes) == 0)
        return true;
    return top && part[bytes - 1] == '_' && part[bytes - 2] == '_';
}

static bool is_readme(const char *name, size_t bytes)
{
    static const char *const readmes[] = {"README.md", "README.txt", "README.rst"};
    for (size_t i = 0; sf_field_char(*name) == 'r' && i < SF_COUNT(readmes); i++) {
        if (bytes == strlen(readmes[i]) && strncasecmp(name, readmes[i], bytes) == 0)
            return true;
    }
    return false;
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
    bool is_field = dot && dot != part && !is_readme(part, (size_t)(end - part));
    return is_field ? (size_t)(dot - member->name) : 0;
}

int sf_fail_same_field(const char *first, const char *second, size_t bytes, sf_failure *failure)
{
    /* Long names are cut at the front, since they differ at the end. */
    size_t cut = bytes - sf_min(bytes, 200);
    return sf_fail(failure, SF_CAUSE_DATA,
                   "the members '%.*s' and '%.*s' are the same field of one sample, because fields "
                   "are in lower case; rename one of them",
                   (int)(bytes - cut), first + cut, (int)(bytes - cut), second + cut);
}
