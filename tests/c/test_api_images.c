/* Images, through the shared library. The first argument is the path of the command. */
#include "tests/c/jpegs.h"
#include "tests/c/served.h"

/* Sample n has the shade 10 n, and sample 9 is cut short. */
static sf_settings image_settings(const sf_image_settings *image, unsigned noise)
{
    tar_buffer tar = {0};
    tar_begin(&tar, TAR_USTAR);
    for (unsigned id = 0; id < 2 * BATCH_SIZE; id++) {
        char name[30];
        size_t bytes;
        uint8_t *jpeg = make_jpeg(40, 30, (uint8_t)(10 * id), noise, &bytes);
        snprintf(name, sizeof name, "%u.jpg", id);
        tar_add_file(&tar, name, jpeg, id == 9 ? 200 : bytes);
        free(jpeg);
    }
    save_tar(&tar, "images.tar", 0);
    sf_settings settings = settings_for("images.tar");
    settings.shuffle = SF_SHUFFLE_NONE;
    settings.held_batches = 2;
    settings.image = image;
    return settings;
}

static void images_of_several_batches_are_decoded_at_once(void **state)
{
    (void)state;
    for (uint32_t round = 0; round < 4; round++) {
        static uint8_t pixels[2][BATCH_SIZE][3][4][5];
        sf_image_settings image = {sizeof image, "png;jpg", 4, 5, .threads = round / 2 * 3};
        sf_settings settings = image_settings(&image, 0);
        settings.on_error = round % 2 ? SF_ON_ERROR_SKIP : SF_ON_ERROR_RAISE;
        sf_feed *feed = open_feed(&settings);
        sf_batch *batches[2];
        sf_error err;
        assert_int_equal(sf_feed_image_bytes(feed), sizeof pixels[0][0]);
        for (size_t n = 0; n < 2; n++)
            assert_int_equal(
                sf_feed_decode_images(feed, batches[n] = next_batch(feed), pixels[n], NULL), 0);
        for (size_t n = 0; n < 2; n++) {
            int rc = sf_feed_await_images(feed, batches[n], 60000, &err);
            assert_int_equal(rc, n == 1 && round % 2 == 0 ? SF_EDATA : 0);
            for (size_t i = 0; rc == 0 && i < BATCH_SIZE; i++) {
                size_t id = n * BATCH_SIZE + i,
                       shown = strtoul(sf_batch_key(batches[n], i), NULL, 10);
                assert_true(shown == (id == 9 ? 9 - BATCH_SIZE : id) &&
                            sf_batch_is_pad(batches[n], i) == (id == 9));
                assert_in_range(pixels[n][i][0][3][4] + 2, 10 * shown, 10 * shown + 4);
            }
        }
        assert_contains(round % 2 ? sf_feed_warning(feed) : err.message,
                        "images.tar, sample '9': the JPEG is truncated");
        assert_int_equal(stats_of(feed).skipped, round % 2);
        assert_int_equal(sf_feed_await_images(feed, batches[0], 0, NULL), SF_ESETTING);

        /* Work that is under way ends with its batch, or with its feed. */
        for (size_t n = 0; n < 2; n++)
            assert_int_equal(sf_feed_decode_images(feed, batches[n], pixels[n], NULL), 0);
        sf_batch_release(batches[0]);
        sf_feed_close(feed);
        sf_batch_release(batches[1]);
    }
}

/* How many images of the first batch differ from those with no_flip. */
static size_t count_mirrored(sf_crop_kind crop, bool flip)
{
    static uint8_t pixels[2][BATCH_SIZE][3][8][8];
    for (size_t n = 0; n < 2; n++) {
        sf_image_settings image = {sizeof image,          "jpg", 8, .crop = crop, .no_flip = n == 0,
                                   .flip = n == 1 && flip};
        sf_settings settings = image_settings(&image, 255);
        sf_feed *feed = open_feed(&settings);
        sf_batch *batch = next_batch(feed);
        assert_int_equal(sf_feed_decode_images(feed, batch, pixels[n], NULL), 0);
        assert_int_equal(sf_feed_await_images(feed, batch, 60000, NULL), 0);
        sf_batch_release(batch);
        sf_feed_close(feed);
    }
    size_t count = 0;
    for (size_t i = 0; i < BATCH_SIZE; i++)
        count += memcmp(pixels[0][i], pixels[1][i], sizeof pixels[0][i]) != 0;
    return count;
}

static void only_random_crops_are_mirrored_by_default(void **state)
{
    (void)state;
    size_t mirrored = count_mirrored(SF_CROP_RANDOM, false);
    assert_in_range(mirrored, 1, BATCH_SIZE - 1);
    assert_int_equal(count_mirrored(SF_CROP_CENTER, false), 0);
    assert_int_equal(count_mirrored(SF_CROP_CENTER, true), mirrored);

    sf_image_settings both = {sizeof both, "jpg", 8, .no_flip = true, .flip = true};
    sf_settings settings = image_settings(&both, 0);
    sf_feed *feed;
    sf_error err;
    assert_int_equal(sf_feed_open(&settings, &feed, &err), SF_ESETTING);
    assert_contains(err.message, "flip contradicts no_flip");
}

/* The search goes back a step, through a second connection, while the caller only polls. */
static void a_substitute_has_its_own_bytes_and_id_and_its_slots_position(void **state)
{
    (void)state;
    static uint8_t pixels[BATCH_SIZE][3][4][4];
    sf_image_settings image = {.struct_size = sizeof image, .field = "jpg", .height = 4};
    sf_settings settings = image_settings(&image, 0);
    settings.on_error = SF_ON_ERROR_SKIP;
    settings.with_ids = true;
    sf_feed *feed = open_feed(&settings);
    assert_int_equal(sf_feed_seek(feed, 0, BATCH_SIZE, NULL), 0);
    sf_batch *batch = next_batch(feed);
    assert_int_equal(sf_feed_decode_images(feed, batch, pixels, NULL), 0);
    int rc;
    while ((rc = sf_feed_await_images(feed, batch, 0, NULL)) == SF_ETIMEOUT) {
    }
    assert_int_equal(rc, 0);
    assert_int_equal(stats_of(feed).skipped, 1);
    sf_feed_close(feed);

    size_t row = 9 - BATCH_SIZE;
    size_t bytes;
    assert_true(sf_batch_is_pad(batch, row));
    assert_int_equal(sf_batch_id(batch, row), row);
    assert_int_equal(sf_batch_id(batch, row + 1), 10);
    assert_int_equal(sf_batch_position(batch, row), 9);
    assert_string_equal(sf_batch_tar(batch, row, &bytes), "1.jpg");
    assert_int_equal((uintptr_t)sf_batch_find(batch, row, "jpg").data % 512, 0);
    sf_batch_release(batch);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    command = argv[1];
    const struct CMUnitTest tests[] = {
        SERVER_TEST(images_of_several_batches_are_decoded_at_once),
        SERVER_TEST(a_substitute_has_its_own_bytes_and_id_and_its_slots_position),
        SERVER_TEST(only_random_crops_are_mirrored_by_default),
    };
    return cmocka_run_group_tests(tests, make_dataset, remove_dataset);
}
