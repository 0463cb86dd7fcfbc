#include "io/index/index_table.h"
#include "tests/c/support.h"

enum {
    SAMPLES = 400,
    UNIT_BYTES = 512,
};

static uint64_t add(sf_table_writer *writer, const char *name, sf_role role, uint64_t start,
                    uint64_t blocks)
{
    const char *field = role == SF_ROLE_NONE ? NULL : strchr(name, '.') + 1;
    sf_scan_event event = {.role = role,
                           .range = {start, blocks * UNIT_BYTES},
                           .cut_limit = start ? writer->latest_start + 1 : 0,
                           .field = field,
                           .field_bytes = field ? strlen(field) : 0};
    assert_true(sf_table_observe(writer, &event));
    return start + event.range.bytes;
}

/* Samples of one or two members, some with other members between them. */
static void write_table(sf_table_writer *writer, sf_table_sample *want, rng *random)
{
    uint64_t at = 0, latest = 0;
    for (sf_table_sample *sample = want; sample < want + SAMPLES; sample++) {
        if (rng_below(random, 4) == 0) {
            latest = at + 1;
            at = add(writer, "README", SF_ROLE_NONE, at, 1 + rng_below(random, 3));
        }
        *sample = (sf_table_sample){
            .start = at, .cut_limit = latest, .same_key = rng_below(random, 5) == 0};
        latest = at + 1;
        at = add(writer, "k.JPG", sample->same_key ? SF_ROLE_SAME_KEY : SF_ROLE_NEW_KEY, at,
                 1 + rng_below(random, 1U << rng_below(random, 22)));
        if (rng_below(random, 2)) {
            sample->cut_limit = latest;
            sample->fields = "jpg/a.cls";
            latest = at + 1;
            at = add(writer, "k.a.cls", SF_ROLE_FIELD, at, 2);
        }
        sample->end = at;
    }
    assert_true(sf_table_finish(writer));
}

static void a_table_gives_back_what_was_observed(void **state)
{
    (void)state;
    rng random = {1};
    sf_table_writer writer = {.unit_bytes = UNIT_BYTES};
    sf_table_sample want[SAMPLES], got;
    write_table(&writer, want, &random);
    assert_int_equal(writer.samples, SAMPLES);
    sf_table_cursor cursor = {0};
    for (size_t i = 0; i < SAMPLES; i++) {
        assert_true(sf_table_next(&cursor, UNIT_BYTES, writer.table, writer.bytes, &got));
        assert_true(got.start == want[i].start && got.end == want[i].end);
        assert_true(got.cut_limit == want[i].cut_limit && got.same_key == want[i].same_key);
        assert_int_equal(got.field_set, !want[i].fields != !want[0].fields);
        const char *fields = want[i].fields ? want[i].fields : "jpg";
        assert_true(!got.fields || (got.fields_bytes == strlen(fields) &&
                                    memcmp(got.fields, fields, got.fields_bytes) == 0));
    }
    assert_false(sf_table_next(&cursor, UNIT_BYTES, writer.table, writer.bytes, &got));
    assert_int_equal(cursor.field_sets, 2);
    sf_table_writer_free(&writer);
}

static void a_damaged_table_is_read_within_its_bounds(void **state)
{
    (void)state;
    rng random = {2};
    sf_table_writer writer = {.unit_bytes = UNIT_BYTES};
    sf_table_sample want[SAMPLES], got;
    write_table(&writer, want, &random);
    for (int trial = 0; trial < 3000; trial++) {
        size_t bytes = 1 + rng_below(&random, writer.bytes);
        uint8_t *copy = exact_copy(writer.table, bytes);
        copy[rng_below(&random, bytes)] = (uint8_t)rng_below(&random, 256);
        for (sf_table_cursor cursor = {0}; sf_table_next(&cursor, UNIT_BYTES, copy, bytes, &got);) {
            assert_true(got.start < got.end && got.field_set < cursor.field_sets);
            assert_true(!got.fields || got.fields + got.fields_bytes <= (char *)copy + bytes);
        }
        free(copy);
    }
    sf_table_writer_free(&writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_gives_back_what_was_observed),
        cmocka_unit_test(a_damaged_table_is_read_within_its_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
