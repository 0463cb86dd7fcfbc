#include "io/formats/values/record_format.h"
#include "io/formats/values/value_reader.h"
#include "tests/c/support.h"

/* The row {"a": [7], "b": null}. */
typedef struct {
    sf_record record;
    sf_packed_value a;
    char a_text[8];
    sf_packed_value list, item;
    int64_t number;
    sf_packed_value b;
    char b_text[8];
    sf_packed_value null;
} row;

static const row example = {
    {3, {.kind = SF_VALUE_STRUCT, .bytes = sizeof(row) - sizeof(sf_record)}},
    {.kind = SF_VALUE_TEXT, .bytes = 1},
    "a",
    {.kind = SF_VALUE_LIST, .bytes = 16},
    {.kind = SF_VALUE_INT, .bytes = 8},
    7,
    {.kind = SF_VALUE_TEXT, .bytes = 1},
    "b",
    {.kind = SF_VALUE_NULL},
};

static bool is_sound(const row *given)
{
    return sf_packed_is_sound(&given->record.fields, sizeof *given - sizeof given->record.row);
}

static void members_are_counted_and_found(void **state)
{
    (void)state;
    assert_true(is_sound(&example));
    assert_int_equal(sf_packed_count(&example.record.fields), 2);
    assert_ptr_equal(sf_packed_member(&example.record.fields, "b", 1), &example.null);
    assert_null(sf_packed_member(&example.record.fields, "B", 1));
    assert_null(sf_packed_member(&example.list, "a", 1));
}

static void a_value_must_fit_its_place_and_its_kind(void **state)
{
    (void)state;
    row cases[] = {example, example, example, example, example};
    cases[0].item.bytes = 16;
    cases[1].item.kind = SF_VALUE_UUID;
    cases[2].b.kind = SF_VALUE_BYTES;
    cases[3].null.kind = UINT8_MAX;
    cases[4].record.fields.bytes -= sizeof(sf_packed_value);
    for (size_t i = 0; i < SF_COUNT(cases); i++)
        expect(!is_sound(&cases[i]), "case %zu", i);
}

static void depth_is_limited(void **state)
{
    (void)state;
    sf_packed_value lists[SF_MAX_VALUE_DEPTH + 2];
    for (size_t i = 0; i < SF_COUNT(lists); i++)
        lists[i] = (sf_packed_value){.kind = SF_VALUE_LIST,
                                     .bytes = (uint32_t)(sizeof lists - (i + 1) * sizeof *lists)};
    assert_false(sf_packed_is_sound(lists, sizeof lists));
    assert_true(sf_packed_is_sound(lists + 1, sizeof lists - sizeof *lists));
}

static bool check_bounds(void *owner, const sf_stored_field *field)
{
    const uint8_t *end = (const uint8_t *)owner + sizeof(row);
    assert_true((const uint8_t *)field->name + field->name_bytes <= end);
    assert_true(field->data + field->bytes <= end);
    return true;
}

/* The server may overwrite the record of a batch that has been cancelled. */
static void unpacking_stays_within_any_record(void **state)
{
    (void)state;
    size_t refused = 0;
    for (size_t bit = 0; bit < 8 * sizeof(row); bit++) {
        row changed = example;
        ((uint8_t *)&changed)[bit / 8] ^= 1 << bit % 8;
        const sf_stored_sample sample = {.view = {(const uint8_t *)&changed, 0, sizeof changed}};
        sf_failure failure;
        int rc = sf_record_format.unpack(&sample, check_bounds, &changed, &failure);
        assert_true(rc == 0 || !is_sound(&changed) ||
                    changed.record.fields.kind != SF_VALUE_STRUCT);
        refused += rc < 0;
    }
    assert_true(refused > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(members_are_counted_and_found),
        cmocka_unit_test(a_value_must_fit_its_place_and_its_kind),
        cmocka_unit_test(depth_is_limited),
        cmocka_unit_test(unpacking_stays_within_any_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
