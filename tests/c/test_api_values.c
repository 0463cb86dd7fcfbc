/* Typed fields through the shared library. */
#include "tests/c/served.h"
#include "tests/c/support.h"

#include <fcntl.h>
#include <math.h>

static sf_settings settings_for_lines(const char *text)
{
    int fd = open(path_of("rows.v1.jsonl"), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(dprintf(fd, "%s", text), strlen(text));
    sf_fd_close(&fd);
    sf_settings settings = settings_for("rows.v1.jsonl");
    settings.shuffle = SF_SHUFFLE_NONE;
    return settings;
}

static void assert_text(sf_value value, const char *text)
{
    assert_int_equal(value.type, SF_TYPE_TEXT);
    assert_int_equal(value.bytes, strlen(text));
    assert_memory_equal(value.data, text, value.bytes);
}

static void a_rows_values_have_types_and_outlive_later_batches(void **state)
{
    (void)state;
    sf_settings settings = settings_for_lines(
        "{\"Text\": \"hi\", \"n\": -3, \"no\": null, \"m\": {\"xs\": [1.5, true], \"k\": {\"v\": "
        "18446744073709551615}}}\n{\"Text\": \"later\", \"n\": 4}\n");
    settings.batch_size = 1;
    sf_feed *feed = open_feed(&settings);
    sf_batch *batch = next_batch(feed);
    sf_batch_release(next_batch(feed));
    sf_feed_close(feed);

    assert_string_equal(sf_batch_key(batch, 0), "0/rows/0");
    assert_int_equal(sf_batch_field_count(batch, 0), 4);
    assert_string_equal(sf_batch_field(batch, 0, 0).name, "Text");
    assert_memory_equal(sf_batch_find(batch, 0, "text;Text").data, "hi", 2);
    assert_null(sf_batch_find(batch, 0, "text").data);
    assert_non_null(sf_batch_find(batch, 0, "no").data);
    size_t bytes = 1;
    assert_null(sf_batch_tar(batch, 0, &bytes));
    assert_int_equal(bytes, 0);

    assert_text(sf_batch_value(batch, 0, 0), "hi");
    assert_int_equal(sf_batch_find_value(batch, 0, "n").integer, -3);
    assert_int_equal(sf_batch_find_value(batch, 0, "no").type, SF_TYPE_NULL);
    assert_int_equal(sf_batch_find_value(batch, 0, "N").type, SF_TYPE_MISSING);
    sf_value nested = sf_batch_find_value(batch, 0, "m");
    assert_int_equal(sf_value_count(nested), 2);
    sf_value item = sf_value_member(sf_value_member(nested, "k"), "v");
    assert_true(item.type == SF_TYPE_UINT && (uint64_t)item.integer == UINT64_MAX);
    assert_int_equal(sf_value_member(item, "v").type, SF_TYPE_MISSING);

    sf_value list = {0};
    assert_true(sf_value_take(&nested, &item) && sf_value_take(&nested, &list));
    assert_text(item, "xs");
    assert_int_equal(sf_value_count(list), 2);
    assert_true(sf_value_take(&list, &item) && item.type == SF_TYPE_FLOAT && item.real == 1.5);
    assert_true(sf_value_take(&list, &item) && item.type == SF_TYPE_BOOL && item.integer == 1);
    assert_false(sf_value_take(&list, &item));
    sf_batch_release(batch);
}

static void a_row_has_the_selected_and_the_required_fields(void **state)
{
    (void)state;
    sf_settings settings =
        settings_for_lines("{\"a\": 1, \"b/c\": 2, \"d\": 3}\n{\"a\": 4, \"B/C\": 5}\n");
    settings.fields = (const char *const[]){"x;a"};
    settings.required_fields = (const char *const[]){"b/c"};
    settings.field_count = settings.required_field_count = 1;
    sf_feed *feed = open_feed(&settings);
    sf_batch *batch = next_batch(feed);
    assert_int_equal(sf_batch_size(batch), 1);
    assert_int_equal(sf_batch_field_count(batch, 0), 2);
    assert_int_equal(sf_batch_value(batch, 0, 1).integer, 2);
    sf_batch_release(batch);
    sf_feed_close(feed);
}

static void a_tars_member_is_bytes(void **state)
{
    (void)state;
    sf_batch *batch = next_batch(keeper);
    sf_value value = sf_batch_find_value(batch, 0, "CLS");
    assert_int_equal(value.type, SF_TYPE_BYTES);
    assert_ptr_equal(value.data, sf_batch_find(batch, 0, "cls").data);
    assert_int_equal(value.bytes, sizeof(unsigned));
    assert_false(sf_value_take(&value, &value));
    sf_batch_release(batch);
}

static void a_field_that_is_no_file_is_no_image(void **state)
{
    (void)state;
    sf_settings settings =
        settings_for_lines("{\"My/Image\": {\"bytes\": null, \"path\": \"a.png\"}}");
    settings.image = &(sf_image_settings){sizeof(sf_image_settings), "My/Image", .height = 1};
    sf_feed *feed = open_feed(&settings);
    sf_batch *batch = next_batch(feed);
    uint8_t pixels[3];
    sf_error err;
    assert_int_equal(sf_feed_decode_images(feed, batch, pixels, &err), 0);
    assert_int_equal(sf_feed_await_images(feed, batch, UINT32_MAX, &err), SF_EDATA);
    expect(strstr(err.message, "only the path 'a.png'"), "%s", err.message);
    sf_batch_release(batch);
    sf_feed_close(feed);
}

static void an_array_can_be_walked_like_a_list(void **state)
{
    (void)state;
    static const uint16_t halves[] = {0x3e00, 0x8001, 0x7bff, 0xfc00};
    static const double reals[] = {1.5, -0x1p-24, 65504, -INFINITY};
    sf_value array = {SF_TYPE_ARRAY, SF_NUMBER_FLOAT16, .data = halves, .bytes = sizeof halves};
    sf_value item;
    assert_int_equal(sf_value_count(array), 4);
    for (size_t i = 0; i < SF_COUNT(reals); i++)
        assert_true(sf_value_take(&array, &item) && item.real == reals[i]);
    assert_false(sf_value_take(&array, &item));

    static const int64_t all_ones = -1;
    static const int64_t integers[] = {-1, -1, -1, -1, UINT8_MAX, UINT16_MAX, UINT32_MAX, -1};
    for (sf_number_type type = SF_NUMBER_INT8; type <= SF_NUMBER_UINT64; type++) {
        array = (sf_value){SF_TYPE_ARRAY, type, .data = &all_ones, .bytes = sizeof all_ones};
        assert_true(sf_value_take(&array, &item) && item.integer == integers[type]);
        assert_int_equal(item.type, type == SF_NUMBER_UINT64 ? SF_TYPE_UINT : SF_TYPE_INT);
    }
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    command = argv[1];
    const struct CMUnitTest tests[] = {
        SERVER_TEST(a_rows_values_have_types_and_outlive_later_batches),
        SERVER_TEST(a_row_has_the_selected_and_the_required_fields),
        SERVER_TEST(a_tars_member_is_bytes),
        SERVER_TEST(a_field_that_is_no_file_is_no_image),
        cmocka_unit_test(an_array_can_be_walked_like_a_list),
    };
    return cmocka_run_group_tests(tests, make_dataset, remove_dataset);
}
