#include "runtime/machine.h"

#include "io/base.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static uint64_t read_limit(const char *root, const char *group, const char *name)
{
    char text[2 * PATH_MAX];
    snprintf(text, sizeof text, "%s%s/%s", root, group, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return UINT64_MAX;
    uint64_t bytes = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return bytes ? bytes : UINT64_MAX; /* "max" reads as 0 */
}

/* The lowest limit of a group and the groups above it. Cuts `group` down on the way. */
static uint64_t lowest_limit(const char *root, char *group, const char *name)
{
    uint64_t lowest = read_limit(root, group, name);
    for (char *slash; (slash = strrchr(group, '/'));) {
        *slash = 0;
        lowest = sf_min(lowest, read_limit(root, group, name));
    }
    return lowest;
}

uint64_t sf_machine_memory_bytes(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return bytes;
    for (char line[PATH_MAX]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = 0;
        char *version_1 = strstr(line, ":memory:");
        if (strncmp(line, "0::", 3) == 0)
            bytes = sf_min(bytes, lowest_limit("/sys/fs/cgroup", line + 3, "memory.max"));
        else if (version_1)
            bytes =
                sf_min(bytes, lowest_limit("/sys/fs/cgroup/memory", version_1 + strlen(":memory:"),
                                           "memory.limit_in_bytes"));
    }
    fclose(groups);
    return bytes;
}
