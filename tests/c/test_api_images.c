/* Images, through the shared library. The first argument is the path of the command. */
#include "tests/c/jpegs.h"
#include "tests/c/served.h"

/* Sample n has the shade 10 n, and sample 9 is cut short. */
static sf_settings image_settings(const sf_image_settings *image)
{
    tar_buffer tar = {0};
    tar_begin(&tar, TAR_USTAR);
    for (unsigned id = 0; id < 2 * BATCH_SIZE; id++) {
        char name[30];
        size_t bytes;
        uint8_t *jpeg = make_jpeg(40, 30, (uint8_t)(10 * id), 0, &bytes);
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
        sf_settings settings = image_settings(&image);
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
                assert_true(shown == (id == 9 ? 8 : id) &&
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

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    command = argv[1];
    const struct CMUnitTest tests[] = {
        SERVER_TEST(images_of_several_batches_are_decoded_at_once),
    };
    return cmocka_run_group_tests(tests, make_dataset, remove_dataset);
}
