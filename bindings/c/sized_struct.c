#include "bindings/c/sized_struct.h"

#include "bindings/c/shardfeed.h"
#include "io/base/base.h"

/* If a struct ended in padding, a member added there later would be read from the uninitialised
 * padding of programs that were built before. */
#define ENDS_WITH(type, member) (offsetof(type, member) + sizeof(uint64_t) == sizeof(type))
_Static_assert(sizeof(void *) < sizeof(uint64_t) ||
                   (ENDS_WITH(sf_settings, buckets) &&
                    ENDS_WITH(sf_image_settings, interpolation) && ENDS_WITH(sf_stats, verdict)),
               "structs that grow have no padding at their end");

int sf_struct_read(const void *given, size_t min_bytes, void *own, size_t own_bytes,
                   const char *type, sf_failure *failure)
{
    size_t bytes = given ? *(const size_t *)given : 0;
    if (!given || bytes < min_bytes)
        return sf_fail(failure, SF_CAUSE_SETTING, "struct_size must be sizeof(%s)", type);
    for (size_t i = own_bytes; i < bytes; i++) {
        if (((const uint8_t *)given)[i])
            return sf_fail(failure, SF_CAUSE_SETTING,
                           "a setting is newer than this library, version " SF_VERSION);
    }
    memcpy(memset(own, 0, own_bytes), given, sf_min(bytes, own_bytes));
    return 0;
}
