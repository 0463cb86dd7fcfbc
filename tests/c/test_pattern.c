#include "io/locations/pattern.h"
#include "tests/c/support.h"

static void patterns_expand_in_order(void **state)
{
    (void)state;
    static const struct {
        const char *pattern, *names;
    } cases[] = {
        {"a.tar", "a.tar"},
        {"s-{08..11}.tar", "s-08.tar s-09.tar s-10.tar s-11.tar"},
        {"{9..11}", "9 10 11"},
        {"{2..-1}", "2 1 0 -1"},
        {"{0..7..3}", "0 3 6"},
        {"{1..2..0}", "1 2"},
        {"{a..c}", "a b c"},
        {"{Y..b}", "Y Z a b"},
        {"{a,b}{1..2}", "a1 a2 b1 b2"},
        {"x{a,{1..2}y,}z", "xaz x1yz x2yz xz"},
        {"{1}{}{1..}}", "{1}{}{1..}}"},
        {"\\{a,b\\}", "{a,b}"},
        {"{a\\,b,c}", "a,b c"},
        {"a{1,2}::b", "a1 a2 b"},
        {"http://[::1]/a::b", "http://[::1]/a b"},
        {"${ROOT}/x", "/d1/x /d2/x"},
    };
    setenv("WDS_ROOT", "/d{1,2}", 1);
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_strings names = {0};
        sf_failure failure;
        expect(sf_pattern_expand(cases[i].pattern, &names, &failure) == 0, "%s", failure.text);
        char joined[200] = "";
        for (size_t k = 0; k < names.count; k++)
            strcat(strcat(joined, k ? " " : ""), names.items[k]);
        assert_string_equal(joined, cases[i].names);
        sf_strings_free(&names);
    }
}

static void assert_refused(const char *pattern, const char *message)
{
    sf_strings names = {0};
    sf_failure failure;
    assert_int_equal(sf_pattern_expand(pattern, &names, &failure), SF_CAUSE_SETTING);
    assert_contains(failure.text, message);
    sf_strings_free(&names);
}

static void mistakes_are_named(void **state)
{
    (void)state;
    unsetenv("WDS_MISSING");
    assert_refused("${MISSING}/a", "WDS_MISSING is not set");
    assert_refused("s-{0..9.tar", "never closed");
}

static void expansion_is_bounded(void **state)
{
    (void)state;
    assert_refused("{0..999999999999}", "at most 1000000 shards");
    char pattern[SF_MAX_URL_BYTES + 20] = "";
    for (int i = 0; i < 65; i++)
        strcat(pattern, "{1..1}");
    assert_refused(pattern, "at most 64 groups");
    memset(pattern, 'a', SF_MAX_URL_BYTES);
    assert_refused(pattern, "at most 16383 bytes");
    strcpy(pattern + SF_MAX_URL_BYTES - 2, "{10..11}");
    assert_refused(pattern, "at most 16383 bytes");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_expand_in_order),
        cmocka_unit_test(mistakes_are_named),
        cmocka_unit_test(expansion_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
