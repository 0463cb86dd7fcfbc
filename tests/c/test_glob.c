#include "io/locations/glob.h"
#include "tests/c/support.h"

static void wildcards_keep_to_components_and_skip_dot_files(void **state)
{
    (void)state;
    static const struct {
        const char *glob, *path;
        bool matches;
    } cases[] = {
        {"*.tar", "a.tar", true},          {"*.tar", "d/a.tar", false},
        {"*.tar", "._a.tar", false},       {"*/a?.tar", "d/a1.tar", true},
        {"**/*.tar", "a.tar", true},       {"**/*.tar", "d/e/a.tar", true},
        {"**/*.tar", "d/.e/a.tar", false}, {"d/**", "d/e/a", true},
        {"d/**/x/*", "d/x/x/a", true},     {"d/**/x/*", "d/x/y/a", false},
        {"[!a-c].tar", "d.tar", true},     {"[!a-c].tar", "b.tar", false},
        {"[set]/*", "[set]/a", true},      {"d/*", "d/", false},
        {"a\\b*", "a\\b1", true},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++)
        expect(sf_glob_matches(cases[i].glob, cases[i].path) == cases[i].matches, "%s %s",
               cases[i].glob, cases[i].path);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wildcards_keep_to_components_and_skip_dot_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
