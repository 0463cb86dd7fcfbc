#include "shardfeed.h"
#include "tests/c/support.h"

static void sizes_take_binary_and_decimal_units(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        uint64_t bytes;
    } cases[] = {
        {"0", 0},
        {"4096", 4096},
        {" 7 B", 7},
        {"2k", 2048},
        {"2kB", 2000},
        {"512MiB", 512 * SF_MIB},
        {"3Gi", 3 * SF_GIB},
        {"1.5 GB", 1500000000},
        {".5M", SF_MIB / 2},
        {"1T", 1024 * SF_GIB},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        uint64_t bytes;
        expect(sf_size_parse(cases[i].text, &bytes, NULL) == 0 && bytes == cases[i].bytes, "%s",
               cases[i].text);
    }
}

static void anything_else_is_quoted_in_the_error(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "",
        ".",
        "MiB",
        "-1",
        "1e3",
        "1,5G",
        "1.2.3",
        "1 PB",
        "1MiBs",
        "16777216T",
        "99999999999999999999",
    };
    for (size_t i = 0; i < SF_COUNT(texts); i++) {
        uint64_t bytes = 7;
        sf_error err;
        expect(sf_size_parse(texts[i], &bytes, &err) == SF_ESETTING, "%s", texts[i]);
        assert_int_equal(err.code, SF_ESETTING);
        assert_contains(err.message, texts[i]);
        assert_int_equal(bytes, 7);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_take_binary_and_decimal_units),
        cmocka_unit_test(anything_else_is_quoted_in_the_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
