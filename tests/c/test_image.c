#include "runtime/image/decode_context.h"
#include "runtime/image/image_decoder.h"
#include "tests/c/jpegs.h"
#include "tests/c/scarcity.h"

enum {
    SIDE = 21,
    IMAGE_BYTES = 3 * SIDE * SIDE,
};

static const sf_image_spec spec = {.size = {SIDE, SIDE},
                                   .scale = {0.01, 1},
                                   .ratio = {0.5, 2},
                                   .flips = true,
                                   .reduces = true,
                                   .max_pixels = 1000000};

/* With no byte to spare but those that a kernel is promised. */
static uint8_t *random_rows(rng *random, size_t bytes)
{
    uint8_t *rows = malloc(bytes);
    assert_non_null(rows);
    rng_fill(random, rows, bytes);
    if (rng_one_in(random, 5))
        memset(rows, 255, bytes);
    return rows;
}

static void compare_with_plain(const sf_resample_kernels *kernels)
{
    static uint8_t got[4096], want[4096];
    rng random = {1};
    sf_taps taps = {0};
    for (int round = 0; round < 400; round++) {
        uint32_t outputs = 1 + (uint32_t)rng_below(&random, 70);
        uint32_t inputs = 1 + (uint32_t)rng_below(&random, round % 4 ? 100 : 2000);
        assert_true(sf_taps_make(&taps, &(sf_crop_axis){0, (double)inputs / outputs, 0, inputs},
                                 outputs, (sf_image_filter)(round % 3), round % 2));
        uint8_t *row =
            random_rows(&random, (size_t)(taps.high - taps.low + taps.stride) * SF_PIXEL_BYTES);
        sf_resample_plain.across(want, row, &taps);
        kernels->across(got, row, &taps);
        assert_memory_equal(got, want, (size_t)outputs * SF_PIXEL_BYTES);
        free(row);

        size_t bytes = 1 + rng_below(&random, 200);
        uint8_t *rows = random_rows(&random, bytes * taps.runs->count + SF_ROW_SLACK_BYTES);
        sf_resample_plain.down(want, rows, bytes, bytes, taps.weights, taps.runs->count);
        kernels->down(got, rows, bytes, bytes, taps.weights, taps.runs->count);
        assert_memory_equal(got, want, bytes);
        free(rows);
    }
    sf_taps_free(&taps);
}

static void this_cpus_kernels_give_the_bytes_of_the_plain_ones(void **state)
{
    (void)state;
    compare_with_plain(sf_resample_fastest());
}

static void the_neon_kernels_give_the_bytes_of_the_plain_ones(void **state)
{
    (void)state;
    compare_with_plain(&sf_resample_neon);
}

static void taps_stay_inside_any_image_and_add_up(void **state)
{
    (void)state;
    rng random = {2};
    sf_taps taps = {0};
    for (uint64_t seed = 0; seed < 3000; seed++) {
        sf_image_spec own = spec;
        own.centre_resize = seed % 2 ? SIDE + (uint32_t)rng_below(&random, 9) : 0;
        uint32_t width = 1 + (uint32_t)rng_below(&random, 1U << rng_below(&random, 14));
        uint32_t height = 1 + (uint32_t)rng_below(&random, 1U << rng_below(&random, 14));
        sf_crop crop = sf_crop_choose(&own, width, height, seed);
        uint32_t factor = sf_crop_max_reduction(&crop, 1);
        sf_crop_reduce(&crop, factor);
        assert_true(sf_taps_make(&taps, &crop.axes[SF_IMAGE_X], SIDE, (sf_image_filter)(seed % 3),
                                 crop.is_flipped));
        assert_in_range(taps.high, taps.low + 1, (width + factor - 1) / factor);
        for (size_t x = 0; x < SIDE; x++) {
            int sum = 0;
            for (size_t i = 0; i < taps.stride; i++)
                sum += taps.weights[x * taps.stride + i];
            assert_int_equal(sum, 1 << SF_WEIGHT_BITS);
            assert_in_range(taps.runs[x].count, 1,
                            sf_min(taps.stride, taps.high - taps.low - taps.runs[x].first));
        }
    }
    sf_taps_free(&taps);
}

static int render(const uint8_t *data, size_t bytes, uint64_t seed)
{
    static uint8_t out[IMAGE_BYTES];
    sf_decode_context context = sf_decode_context_make(&spec, 1);
    sf_failure failure;
    int rc = sf_decode_context_run(&context, &(sf_image_file){data, bytes}, seed, (void *[]){out},
                                   &failure);
    sf_decode_context_clear(&context);
    return rc;
}

static void a_cut_jpeg_fails_whatever_the_crop_and_a_damaged_one_does_no_harm(void **state)
{
    (void)state;
    rng random = {3};
    for (uint8_t shade = 0; shade < 8; shade++) {
        size_t bytes;
        uint8_t *jpeg = make_jpeg(10 + 40U * shade, 170, shade, 200, &bytes);
        for (uint64_t seed = 0; seed < 60; seed++) {
            size_t cut = rng_below(&random, bytes - 4);
            uint8_t *copy = exact_copy(jpeg, cut);
            assert_int_equal(render(copy, cut, seed), SF_CAUSE_DATA);
            free(copy);
            copy = exact_copy(jpeg, bytes);
            assert_int_equal(render(copy, bytes, seed), 0);
            rng_fill(&random, copy + rng_below(&random, seed % 2 ? 200 : bytes), 1);
            int rc = render(copy, bytes, seed);
            assert_true(rc == 0 || rc == SF_CAUSE_DATA);
            free(copy);
        }
        free(jpeg);
    }
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    size_t bytes;
    uint8_t *jpeg = make_jpeg(50, 50, 0, 0, &bytes);
    for (uint64_t valid = 0, has_struck = true; has_struck; valid++) {
        scarcity_begin(valid, 1);
        int rc = render(jpeg, bytes, 0);
        has_struck = scarcity_end();
        assert_int_equal(rc, has_struck ? SF_CAUSE_SYSTEM : 0);
    }
    free(jpeg);
}

static void threads_change_nothing_and_work_can_be_withdrawn(void **state)
{
    (void)state;
    enum {
        COUNT = 30
    };
    static uint8_t want[COUNT * IMAGE_BYTES], got[2][COUNT * IMAGE_BYTES];
    size_t bytes;
    uint8_t *jpeg = make_jpeg(90, 70, 0, 200, &bytes);
    for (uint32_t threads = 0; threads < 5; threads++) {
        sf_decode_pool *pool;
        sf_failure failure;
        sf_decode_job *both[2];
        assert_int_equal(sf_decode_pool_open(&spec, 1, threads, &pool, &failure), 0);
        for (size_t n = 0; n < 2; n++) {
            both[n] = sf_decode_job_new(COUNT, 1);
            both[n]->out[0] = memset(got[n], 0, sizeof want);
            for (size_t i = 0; i < COUNT; i++) {
                both[n]->items[i].files[0] = (sf_image_file){jpeg, i ? bytes : 9};
                both[n]->items[i].seed = i;
            }
            sf_decode_pool_submit(pool, both[n]);
        }
        sf_decode_pool_withdraw(pool, both[0]);
        free(both[0]);
        while (!sf_decode_pool_wait(pool, both[1], 0)) {
        }
        assert_contains(both[1]->items[0].reason, "truncated");
        assert_memory_equal(got[1], threads ? want : memcpy(want, got[1], sizeof want),
                            sizeof want);
        free(both[1]);
        sf_decode_pool_close(pool);
    }
    free(jpeg);
}

/* The data is freed right after the stop, so the sanitizer reports a thread that still reads it. */
static void a_stopped_decoder_reads_and_writes_nothing_more(void **state)
{
    (void)state;
    enum {
        COUNT = 200
    };
    static uint8_t pixels[COUNT * IMAGE_BYTES], at_stop[COUNT * IMAGE_BYTES];
    for (uint32_t threads = 0; threads < 4; threads++) {
        size_t bytes;
        uint8_t *jpeg = make_jpeg(300, 200, 0, 200, &bytes);
        sf_image_decoder decoder;
        sf_image_job started;
        sf_image_job waiting;
        sf_failure failure;
        sf_image_decoder_init(&decoder, &spec, 1, threads);
        assert_int_equal(sf_image_job_open(&started, &decoder, COUNT, 1, 2, &failure), 0);
        assert_int_equal(sf_image_job_open(&waiting, &decoder, COUNT, 1, 2, &failure), 0);
        for (size_t i = 0; i < COUNT; i++)
            sf_image_job_set_bytes(&started, i, 0, (sf_image_file){jpeg, bytes}, i);
        sf_image_job_start(&started, (void *[]){memset(pixels, 0, sizeof pixels)});
        sf_image_job_wait(&started, 1);

        sf_image_decoder_stop(&decoder);
        free(jpeg);
        memcpy(at_stop, pixels, sizeof pixels);
        assert_false(sf_image_job_is_active(&started) || sf_image_job_is_active(&waiting));
        assert_true(sf_image_job_wait(&started, UINT32_MAX));
        sf_image_decoder_close(&decoder);
        assert_memory_equal(pixels, at_stop, sizeof pixels);
        sf_image_job_close(&started);
        sf_image_job_close(&waiting);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(this_cpus_kernels_give_the_bytes_of_the_plain_ones),
        cmocka_unit_test(the_neon_kernels_give_the_bytes_of_the_plain_ones),
        cmocka_unit_test(taps_stay_inside_any_image_and_add_up),
        cmocka_unit_test(a_cut_jpeg_fails_whatever_the_crop_and_a_damaged_one_does_no_harm),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(threads_change_nothing_and_work_can_be_withdrawn),
        cmocka_unit_test(a_stopped_decoder_reads_and_writes_nothing_more),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
