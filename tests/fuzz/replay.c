/* usage: replay_TARGET CASES [SEEDS]. Runs a target on its seeds, on mutations of them, and on the
 * files in the folder CASES, which once made it fail. With SEEDS it only writes the seeds there. */
#include "tests/c/scarcity.h"
#include "tests/fuzz/target.h"

#include <glob.h>

enum {
    MUTATIONS = 300,
    MAX_CASE_BYTES = 1 << 20,
};

static const char *case_folder, *seed_folder;
static size_t seeds;

static void run(const void *data, size_t bytes, uint64_t valid_allocations)
{
    uint8_t *copy = exact_copy(data, bytes);
    scarcity_begin(valid_allocations, 1);
    LLVMFuzzerTestOneInput(copy, bytes);
    free(copy);
}

static void fail_each_allocation(const void *data, size_t bytes)
{
    uint64_t valid = 0;
    do
        run(data, bytes, valid++);
    while (scarcity_end());
    seeds++;
}

static void mutate(const void *data, size_t bytes)
{
    rng random = {seeds++};
    for (int i = 0; i < MUTATIONS; i++) {
        uint8_t *copy = exact_copy(data, bytes);
        for (uint64_t changes = 1 + rng_below(&random, 4); changes > 0; changes--)
            rng_fill(&random, copy + rng_below(&random, bytes), 1);
        run(copy, rng_one_in(&random, 4) ? rng_below(&random, bytes) : bytes, UINT64_MAX);
        free(copy);
    }
}

static void write_seed(const void *data, size_t bytes)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/seed-%zu", seed_folder, seeds++);
    FILE *file = fopen(path, "wb");
    insist(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    seeds = 0;
    make_seeds(fail_each_allocation);
    assert_true(seeds > 0);
}

static void damaged_seeds_break_no_promise(void **state)
{
    (void)state;
    seeds = 0;
    make_seeds(mutate);
    assert_true(seeds > 0);
}

static void identity_stay_mended(void **state)
{
    (void)state;
    static uint8_t data[MAX_CASE_BYTES];
    char pattern[4096];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*", case_folder);
    assert_int_not_equal(glob(pattern, 0, NULL, &found), GLOB_ABORTED);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        FILE *file = fopen(found.gl_pathv[i], "rb");
        insist(file);
        run(data, fread(data, 1, sizeof data, file), UINT64_MAX);
        fclose(file);
    }
    globfree(&found);
}

int main(int argc, char **argv)
{
    insist(argc > 1);
    case_folder = argv[1];
    seed_folder = argv[2];
    if (seed_folder) {
        make_seeds(write_seed);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(damaged_seeds_break_no_promise),
        cmocka_unit_test(identity_stay_mended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
