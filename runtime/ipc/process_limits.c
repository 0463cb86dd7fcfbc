#include "runtime/ipc/process_limits.h"

#include "io/base/base.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

static FILE *open_in(const char *folder, const char *name)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The number after `label` on the first line that starts with it, or 0. */
static uint64_t read_number(const char *folder, const char *name, const char *label)
{
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    uint64_t number = 0;
    for (char line[128]; !number && fgets(line, sizeof line, file);) {
        if (sf_starts_with(line, label))
            number = strtoull(line + strlen(label), NULL, 10);
    }
    fclose(file);
    return number;
}

/* A controller of cgroups, and the limit that it sets in one group's folder. */
typedef struct {
    const char *name;
    uint64_t (*limit)(const char *folder);
} controller;

/* cpu.max has "QUOTA PERIOD", or "max PERIOD". In version 1, no quota is -1. */
static uint64_t cpu_limit(const char *folder)
{
    uint64_t quota = read_number(folder, "cpu.max", "");
    char label[32];
    snprintf(label, sizeof label, "%" PRIu64 " ", quota);
    uint64_t period = quota ? read_number(folder, "cpu.max", label)
                            : read_number(folder, "cpu.cfs_period_us", "");
    quota = quota ? quota : read_number(folder, "cpu.cfs_quota_us", "");
    return quota && quota < INT64_MAX && period ? (quota + period - 1) / period : UINT64_MAX;
}

static uint64_t memory_limit(const char *folder)
{
    static const struct {
        const char *name, *label;
    } limits[] = {
        {"memory.max", ""},
        {"memory.high", ""}, /* above it, the kernel throttles the group */
        {"memory.limit_in_bytes", ""},
        {"memory.stat", "hierarchical_memory_limit "}, /* covers parents outside a container */
    };
    uint64_t lowest = UINT64_MAX;
    for (size_t i = 0; i < SF_COUNT(limits); i++) {
        uint64_t bytes = read_number(folder, limits[i].name, limits[i].label);
        lowest = bytes ? sf_min(lowest, bytes) : lowest; /* "max" reads as 0 */
    }
    return lowest;
}

/* Whether a list such as "cpu,memory" has the controller. */
static bool lists(const char *list, const controller *kind)
{
    for (; *list; list += strcspn(list, ","), list += *list == ',') {
        if (sf_starts_with(list, kind->name) && strchr(",:\n", list[strlen(kind->name)]))
            return true;
    }
    return false;
}

/* Lines of /proc/self/cgroup are "4:cpu,memory:/path" in version 1, and "0::/path" in version 2. */
static bool find_group(const char *root, const controller *kind, bool version_2,
                       char path[PATH_MAX])
{
    FILE *file = open_in(root, "proc/self/cgroup");
    if (!file)
        return false;
    bool found = false;
    for (char line[PATH_MAX]; !found && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = 0;
        char *controllers = strchr(line, ':');
        char *end = controllers ? strchr(++controllers, ':') : NULL;
        if (!end)
            continue;
        *end = 0;
        found = version_2 ? !*controllers : lists(controllers, kind);
        snprintf(path, PATH_MAX, "%s", end + 1);
    }
    fclose(file);
    return found;
}

/* A container's mount shows only the part of the hierarchy below `top`. */
static uint64_t hierarchy_limit(const char *root, const controller *kind, const char *top,
                                const char *mount_point, const char *group)
{
    size_t top_bytes = strcmp(top, "/") == 0 ? 0 : strlen(top);
    if (strncmp(group, top, top_bytes) != 0 || !strchr("/", group[top_bytes]))
        return UINT64_MAX;
    char folder[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s", root, mount_point, group + top_bytes);
    char *below = folder + strnlen(folder, strlen(root) + strlen(mount_point));
    uint64_t lowest = kind->limit(folder);
    for (char *slash; (slash = strrchr(below, '/'));) {
        *slash = 0;
        lowest = sf_min(lowest, kind->limit(folder));
    }
    return lowest;
}

/* A line of mountinfo is "36 27 0:32 TOP MOUNT_POINT rw - TYPE SOURCE OPTIONS". */
static uint64_t mount_limit(const char *root, const controller *kind, char *line)
{
    const char *type = strstr(line, " - ");
    bool version_2 = type && sf_starts_with(type, " - cgroup2 ");
    bool version_1 =
        type && sf_starts_with(type, " - cgroup ") && lists(strrchr(type, ' ') + 1, kind);
    char group[PATH_MAX];
    if (!(version_1 || version_2) || !find_group(root, kind, version_2, group))
        return UINT64_MAX;
    const char *fields[5];
    for (size_t i = 0; i < SF_COUNT(fields); i++)
        fields[i] = strsep(&line, " ");
    return line ? hierarchy_limit(root, kind, fields[3], fields[4], group) : UINT64_MAX;
}

static uint64_t cgroup_limit(const char *root, const controller *kind)
{
    uint64_t lowest = UINT64_MAX;
    FILE *mounts = open_in(root, "proc/self/mountinfo");
    if (!mounts)
        return lowest;
    for (char line[PATH_MAX]; fgets(line, sizeof line, mounts);)
        lowest = sf_min(lowest, mount_limit(root, kind, line));
    fclose(mounts);
    return lowest;
}

uint64_t sf_cgroup_memory_bytes(const char *root)
{
    return cgroup_limit(root, &(controller){"memory", memory_limit});
}

uint64_t sf_cgroup_cpus(const char *root)
{
    return cgroup_limit(root, &(controller){"cpu", cpu_limit});
}

unsigned sf_process_cpus(void)
{
    return (unsigned)sf_min(sf_usable_cpus(), sf_cgroup_cpus(""));
}

/* The kernel cuts the mask down to the cpuset. */
void sf_process_unbind(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
}

uint64_t sf_process_memory_bytes(void)
{
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return sf_min(bytes, sf_cgroup_memory_bytes(""));
}

uint64_t sf_process_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY ? UINT64_MAX
                                                                              : limit.rlim_cur;
}

uint64_t sf_process_free_address_bytes(void)
{
    uint64_t limit = sf_process_limit(RLIMIT_AS);
    if (limit == UINT64_MAX)
        return limit;
    return limit - sf_min(limit, read_number("/proc/self", "status", "VmSize:") * SF_KIB);
}

uint64_t sf_process_namespace(const char *kind)
{
    char path[40];
    snprintf(path, sizeof path, "/proc/self/ns/%s", kind);
    struct stat info;
    return stat(path, &info) == 0 ? info.st_ino : 0;
}
