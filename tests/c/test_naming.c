#include "io/formats/tar/naming.h"
#include "tests/c/support.h"

static size_t key_bytes(const char *name, sf_member_type type)
{
    char *unterminated = exact_copy(name, strlen(name));
    size_t bytes = sf_member_key_bytes(
        &(sf_member){.type = type, .name = unterminated, .name_bytes = strlen(name)});
    free(unterminated);
    return bytes;
}

static void a_key_ends_at_the_first_dot_of_the_last_component(void **state)
{
    (void)state;
    static const struct {
        const char *name, *key;
    } cases[] = {
        {"a.jpg", "a"},           {"d.v1/a.seg.PNG", "d.v1/a"},
        {"./a.jpg", "./a"},       {"a.", "a"},
        {".git/a.jpg", ".git/a"}, {"d/__meta__/a.jpg", "d/__meta__/a"},
        {"__a__.jpg", "__a__"},   {"__MACOSX2/a.jpg", "__MACOSX2/a"},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++)
        expect(key_bytes(cases[i].name, SF_MEMBER_FILE) == strlen(cases[i].key), "%s",
               cases[i].name);
}

static void some_members_belong_to_no_sample(void **state)
{
    (void)state;
    static const char *const names[] = {
        "",     "README",         "d.v1/README",      ".hidden",        "d/._a.jpg",
        "a.d/", "__MACOSX/a.jpg", "d/__MACOSX/a.jpg", "__meta__/a.jpg", "././__meta__/a.jpg",
    };
    for (size_t i = 0; i < SF_COUNT(names); i++)
        expect(key_bytes(names[i], SF_MEMBER_FILE) == 0, "%s", names[i]);
    assert_int_equal(key_bytes("a.d", SF_MEMBER_OTHER), 0);
}

static void fields_are_lower_cased_in_ascii_only(void **state)
{
    (void)state;
    char field[] = "@AZ[az.9\xc3\x84";
    for (char *c = field; *c; c++)
        *c = sf_field_char(*c);
    assert_string_equal(field, "@az[az.9\xc3\x84");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_key_ends_at_the_first_dot_of_the_last_component),
        cmocka_unit_test(some_members_belong_to_no_sample),
        cmocka_unit_test(fields_are_lower_cased_in_ascii_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
