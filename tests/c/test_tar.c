#include "io/formats/tar/tar.h"
#include "tests/c/headers.h"

typedef struct {
    uint8_t data[8 * BLOCK];
    sf_tar tar;
    sf_member member;
    sf_failure failure;
} reading;

static int read_first(reading *r)
{
    sf_tar_init(&r->tar, 0, sizeof r->data, true);
    return sf_tar_next(&r->tar, &(sf_view){r->data, 0, sizeof r->data}, &r->member, &r->failure);
}

static void pax_records_override_the_header(void **state)
{
    (void)state;
    reading r = {0};
    uint8_t *at = header_put_text(r.data, "global", 'g', "12 path=no\n\n");
    at = header_put_text(at, "pax", 'x', "17 path=long.jpg\n12 size=513\n");
    header_put(at, "short.jpg", '0', 1);
    assert_int_equal(read_first(&r), SF_TAR_MEMBER);
    assert_int_equal(r.member.name_bytes, 8);
    assert_memory_equal(r.member.name, "long.jpg", 8);
    assert_int_equal(r.member.start, 2 * BLOCK); /* a global header is no member's */
    assert_int_equal(r.member.header, 4 * BLOCK);
    assert_int_equal(r.member.data_bytes, 513);
    assert_int_equal(r.member.end, 7 * BLOCK);
    assert_true(sf_tar_is_header(r.data) && !sf_tar_is_member_header(r.data) &&
                sf_tar_is_member_header(at));
}

static void damaged_pax_records_are_errors(void **state)
{
    (void)state;
    static const char *const records[] = {
        "0 a=b\n", "99 a=b\n",     "6 a=bc",       "6_a=b\n",
        "a=b\n",   "11 size=1x\n", "11 size=-1\n", "29 size=99999999999999999999\n",
    };
    for (size_t i = 0; i < SF_COUNT(records); i++) {
        reading r = {0};
        header_put(header_put_text(r.data, "pax", 'x', records[i]), "a.jpg", '0', 0);
        expect(read_first(&r) == SF_CAUSE_DATA, "%s", records[i]);
        assert_contains(r.failure.text, "damaged pax header at byte 0");
    }
}

static void the_type_decides_whether_data_follows(void **state)
{
    (void)state;
    static const struct {
        char flag;
        sf_member_type type;
        uint64_t data_bytes;
    } cases[] = {
        {'0', SF_MEMBER_FILE, 9},  {0, SF_MEMBER_FILE, 9},    {'7', SF_MEMBER_FILE, 9},
        {'1', SF_MEMBER_LINK, 0},  {'2', SF_MEMBER_LINK, 0},  {'3', SF_MEMBER_OTHER, 0},
        {'5', SF_MEMBER_OTHER, 0}, {'V', SF_MEMBER_OTHER, 9}, {'S', SF_MEMBER_SPARSE, 9},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        reading r = {0};
        header_put(r.data, "a.jpg", cases[i].flag, 9);
        assert_int_equal(read_first(&r), SF_TAR_MEMBER);
        assert_int_equal(r.member.type, cases[i].type);
        assert_int_equal(r.member.data_bytes, cases[i].data_bytes);
    }
}

static void a_checksum_over_signed_bytes_is_accepted(void **state)
{
    (void)state;
    uint8_t block[BLOCK];
    header_put(block, "caf\xe9.txt", '0', 0);
    char *checksum = (char *)block + CHECKSUM_AT;
    snprintf(checksum, 8, "%06lo", (strtoul(checksum, NULL, 8) - 256) & 0777777);
    assert_true(sf_tar_is_header(block));
    block[0]++;
    assert_false(sf_tar_is_header(block));
}

static void other_formats_are_named(void **state)
{
    (void)state;
    static const struct {
        const char *start, *message;
    } cases[] = {
        {"\x1f\x8b\x08", "gzip"},
        {"\x28\xb5\x2f\xfd", "zstd"},
        {"PK\x03\x04", "zip"},
        {"<!DOCTYPE html>", "HTML"},
        {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
        {"hello", "no valid header at byte 0"},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        reading r = {0};
        strcpy((char *)r.data, cases[i].start);
        assert_int_equal(read_first(&r), SF_CAUSE_DATA);
        assert_contains(r.failure.text, cases[i].message);
    }
}

static void an_oversized_extension_is_refused_unread(void **state)
{
    (void)state;
    reading r = {0};
    header_put(r.data, "././@LongLink", 'L', SF_TAR_MAX_EXTENSION + 1);
    assert_int_equal(read_first(&r), SF_CAUSE_DATA);
    assert_contains(r.failure.text, "the limit is 1048576");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pax_records_override_the_header),
        cmocka_unit_test(damaged_pax_records_are_errors),
        cmocka_unit_test(the_type_decides_whether_data_follows),
        cmocka_unit_test(a_checksum_over_signed_bytes_is_accepted),
        cmocka_unit_test(other_formats_are_named),
        cmocka_unit_test(an_oversized_extension_is_refused_unread),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
