#include "io/formats/fields.h"
#include "tests/c/support.h"

static void a_field_is_found_among_alternatives(void **state)
{
    (void)state;
    static const struct {
        const char *alternatives, *field;
        int want;
    } cases[] = {
        {"jpg;png", "jpg", 0},      {"jpg;png", "PNG", 1},
        {"JPG", "jpg", 0},          {"jpg;png", "jp", -1},
        {"jpg;png", "jpg;png", -1}, {"png", "seg.png", -1},
        {"cls/jpg", "jpg", -1},     {"jpg", "", -1},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        int got = sf_field_choice(cases[i].alternatives, cases[i].field, strlen(cases[i].field));
        expect(got == cases[i].want, "%s in %s: %d", cases[i].field, cases[i].alternatives, got);
    }
}

static void the_same_demands_give_the_same_requirement(void **state)
{
    (void)state;
    const char *const fields[] = {"png;JPG;png", "cls", "jpg;png"};
    char *requirement;
    sf_failure failure;
    assert_int_equal(sf_requirement_make(fields, 3, &requirement, &failure), 0);
    assert_string_equal(requirement, "cls/jpg;png");
    free(requirement);
    assert_int_equal(sf_requirement_make(NULL, 0, &requirement, &failure), 0);
    assert_string_equal(requirement, "");
    free(requirement);
    assert_int_equal(
        sf_requirement_make((const char *const[]){"cls", "a/b"}, 2, &requirement, &failure),
        SF_CAUSE_SETTING);
    assert_contains(failure.text, "'a/b'");
}

static void a_requirement_is_met_by_one_field_of_each_part(void **state)
{
    (void)state;
    const char *requirement = "cls/jpg;png/png";
    uint64_t parts = sf_requirement_parts(requirement);
    uint64_t cls = sf_requirement_met(requirement, "cls", 3);
    assert_int_equal(cls | sf_requirement_met(requirement, "png", 3), parts);
    assert_int_not_equal(cls | sf_requirement_met(requirement, "jpg", 3), parts);
    assert_int_equal(sf_requirement_met(requirement, "txt", 3), 0);
    assert_int_equal(sf_requirement_parts(""), 0);
}

static void each_of_the_most_fields_has_a_bit(void **state)
{
    (void)state;
    char names[SF_MAX_REQUIRED_FIELDS + 1][8];
    const char *fields[SF_COUNT(names)];
    for (unsigned i = 0; i < SF_COUNT(names); i++) {
        snprintf(names[i], sizeof names[i], "%u", i);
        fields[i] = names[i];
    }
    char *requirement;
    sf_failure failure;
    assert_int_equal(sf_requirement_make(fields, SF_COUNT(names), &requirement, &failure),
                     SF_CAUSE_SETTING);
    assert_int_equal(sf_requirement_make(fields, SF_MAX_REQUIRED_FIELDS, &requirement, &failure),
                     0);
    uint64_t met = 0;
    for (size_t i = 0; i < SF_MAX_REQUIRED_FIELDS; i++) {
        assert_true(met != sf_requirement_parts(requirement));
        met |= sf_requirement_met(requirement, names[i], strlen(names[i]));
    }
    assert_true(met == sf_requirement_parts(requirement));
    free(requirement);
}

static void a_rows_names_count_as_written(void **state)
{
    (void)state;
    assert_int_equal(sf_row_field_choice("a;B", "a;B", 3), 0);
    assert_int_equal(sf_row_field_choice("a;B", "B", 1), 2);
    assert_int_equal(sf_row_field_choice("a;B", "b", 1), -1);
    assert_int_equal(sf_row_field_choice("a;__stored_key__", "__key__", 7), 2);

    char *requirement;
    sf_failure failure;
    const char *const fields[] = {"x/y", "T;\\", "", "x/y"};
    assert_int_equal(sf_row_requirement_make(fields, 4, &requirement, &failure), 0);
    assert_int_equal(sf_requirement_parts(requirement), 7);
    assert_int_equal(sf_requirement_met(requirement, "", 0), 4);
    assert_int_equal(sf_requirement_met(requirement, "\\", 1), 2);
    assert_int_equal(sf_requirement_met(requirement, "x/y", 3), 1);
    assert_int_equal(sf_requirement_met(requirement, "x", 1), 0);
    assert_int_equal(sf_requirement_met(requirement, "t", 1), 0);
    free(requirement);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_field_is_found_among_alternatives),
        cmocka_unit_test(a_rows_names_count_as_written),
        cmocka_unit_test(the_same_demands_give_the_same_requirement),
        cmocka_unit_test(a_requirement_is_met_by_one_field_of_each_part),
        cmocka_unit_test(each_of_the_most_fields_has_a_bit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
