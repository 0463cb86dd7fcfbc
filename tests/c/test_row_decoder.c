/* What the Python tests cannot see of the decoder: its pauses, and its limit on memory. */
#include "io/formats/parquet/pages/page_memory.h"
#include "io/formats/parquet/pages/row_decoder.h"
#include "tests/c/support.h"

#define ROWS (1 << 22)

/* One v1 page of ROWS nulls. */
static const char PAGE[] = "\x15\x00\x15\x12\x15\x12"     /* a data page of 9 bytes */
                           "\x2c\x15\x80\x80\x80\x04"     /* with so many values */
                           "\x15\x00\x15\x06\x15\x06\0\0" /* in PLAIN, and levels in RLE */
                           "\x05\0\0\0\x80\x80\x80\x04\0";

static void a_call_pauses_even_while_it_only_skips_rows(void **state)
{
    (void)state;
    const sf_parquet_node node = {
        .name = {0, 1}, .leaf_count = 1, .definition = 1, .is_selected = true};
    const sf_parquet_leaf leaf = {
        .type = SF_PARQUET_INT32, .kind = SF_VALUE_INT, .max_definition = 1};
    const sf_parquet_schema schema = {&node, &leaf, "x", 1, 1, 1};
    const sf_parquet_part part = {.pages = {0, sizeof PAGE - 1}, .skip_rows = ROWS - 1};
    const sf_parquet_slice slice = {.first_row = ROWS - 1, .rows = 1, .parts = &part};
    const sf_leaf_input input = {.pages = {(const uint8_t *)PAGE, 0, part.pages.bytes}};
    uint64_t words[8];
    sf_record_buffer output = {(uint8_t *)words, 0, sizeof words};
    sf_parquet_decoder *decoder =
        sf_parquet_decoder_open(&(sf_parquet_decoding){.schema = &schema, .slice = &slice});
    sf_decode_need need;
    sf_failure failure;
    int rc, pauses = 0;
    while ((rc = sf_parquet_decode(decoder, &input, &output, &need, &failure)) == SF_DECODE_PAUSED)
        pauses++;
    assert_int_equal(rc, SF_DECODE_DONE);
    assert_in_range(pauses, 2, 100);
    assert_int_equal(words[0], ROWS - 1);
    assert_int_equal(output.bytes, sf_record_bytes((sf_record *)words));
    sf_parquet_decoder_close(decoder);
}

/* Nothing writes to these buffers, so they need no memory. The owner counts the granted bytes. */
static void *acquire(void *owner, size_t *bytes)
{
    *bytes *= 2;
    *(size_t *)owner += *bytes;
    return owner;
}

static void release(void *owner, void *buffer, size_t bytes)
{
    (void)buffer;
    *(size_t *)owner -= bytes;
}

static void buffers_share_one_limit_whatever_the_allocator_grants(void **state)
{
    (void)state;
    size_t granted = 0;
    sf_page_memory memory = {.allocator = {acquire, release, &granted}};
    sf_page_buffer pages[3] = {0};
    sf_failure failure;
    assert_int_equal(sf_page_buffer_reserve(&memory, &pages[0], 900 * SF_MIB, 0, &failure), 0);
    assert_int_equal(sf_page_buffer_reserve(&memory, &pages[1], 900 * SF_MIB, 0, &failure), 0);
    assert_int_equal(sf_page_buffer_reserve(&memory, &pages[2], 300 * SF_MIB, 0, &failure),
                     SF_CAUSE_DATA);
    assert_contains(failure.text, "limit of 2 GiB");
    assert_int_equal(failure.error_class, SF_CLASS_NONE);

    sf_page_buffer_free(&memory, &pages[0]);
    assert_int_equal(sf_page_buffer_reserve(&memory, &pages[2], 300 * SF_MIB, 0, &failure), 0);
    sf_page_buffer_free(&memory, &pages[1]);
    sf_page_buffer_free(&memory, &pages[2]);
    assert_int_equal(granted, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_call_pauses_even_while_it_only_skips_rows),
        cmocka_unit_test(buffers_share_one_limit_whatever_the_allocator_grants),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
