#include "io/base/fs.h"
#include "runtime/ipc/process_limits.h"
#include "tests/c/support.h"

#include <ftw.h>
#include <limits.h>

static void write_file(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    char *slash = strrchr(path, '/');
    *slash = 0;
    assert_true(sf_fs_make_folder(path));
    *slash = '/';
    FILE *file = fopen(path, "we");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

#define V2 "30 1 0:26 / /cg rw shared:9 - cgroup2 cgroup2 rw\n"
#define V1 \
    "31 1 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu\n32 1 0:28 / /cg/m rw - cgroup c rw,memory\n"

static void the_lowest_limit_of_nested_cgroups_counts(void **state)
{
    (void)state;
    static const struct {
        const char *name, *mounts, *groups, *files[2][2];
        uint64_t limit;
    } cases[] = {
        {"no limit", V2, "0::/a\n", {{"cg/a/memory.max", "max\n"}}, UINT64_MAX},
        {"a Slurm job above its task",
         V2,
         "0::/job/step/task\n",
         {{"cg/job/memory.max", "500\n"}, {"cg/job/step/task/memory.max", "900\n"}},
         500},
        {"a cgroup namespace", V2, "0::/\n", {{"cg/memory.max", "700\n"}}, 700},
        {"memory.high",
         V2,
         "0::/a\n",
         {{"cg/a/memory.max", "700\n"}, {"cg/a/memory.high", "600\n"}},
         600},
        {"a sibling", V2, "0::/a\n", {{"cg/b/memory.max", "700\n"}}, UINT64_MAX},
        {"version 1 beside 2",
         V2 V1,
         "5:cpu:/c\n4:memory:/a/b\n0::/\n",
         {{"cg/m/a/memory.limit_in_bytes", "400\n"}, {"cg/m/c/memory.limit_in_bytes", "1\n"}},
         400},
        {"a parent outside the container",
         V1,
         "4:memory:/\n",
         {{"cg/m/memory.stat", "cache 1\nhierarchical_memory_limit 300\n"}},
         300},
        {"a group inside a container's part of joined controllers",
         "32 1 0:28 /docker/1 /cg rw - cgroup c rw,cpu,memory\n",
         "4:cpu,memory:/docker/1/own\n",
         {{"cg/memory.limit_in_bytes", "800\n"}, {"cg/own/memory.limit_in_bytes", "200\n"}},
         200},
        {"cores",
         V2,
         "0::/job/step\n",
         {{"cg/job/cpu.max", "250000 100000\n"}, {"cg/job/step/cpu.max", "max 100000\n"}},
         3},
        {"cores in version 1",
         V1,
         "5:cpu:/\n",
         {{"cg/cpu/cpu.cfs_quota_us", "200000\n"}, {"cg/cpu/cpu.cfs_period_us", "100000\n"}},
         2},
        {"cores without a quota",
         V1,
         "5:cpu:/\n",
         {{"cg/cpu/cpu.cfs_quota_us", "-1\n"}, {"cg/cpu/cpu.cfs_period_us", "100000\n"}},
         UINT64_MAX},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        char root[] = "/tmp/shardfeed-test-XXXXXX";
        assert_non_null(mkdtemp(root));
        write_file(root, "proc/self/mountinfo", cases[i].mounts);
        write_file(root, "proc/self/cgroup", cases[i].groups);
        for (size_t n = 0; n < 2 && cases[i].files[n][0]; n++)
            write_file(root, cases[i].files[n][0], cases[i].files[n][1]);
        uint64_t limit = sf_starts_with(cases[i].name, "cores") ? sf_cgroup_cpus(root)
                                                                : sf_cgroup_memory_bytes(root);
        nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
        expect(limit == cases[i].limit, "%s: got %ju", cases[i].name, (uintmax_t)limit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_lowest_limit_of_nested_cgroups_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
