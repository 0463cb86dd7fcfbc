/* Both versions of the order, through the shared library. The argument is the command's path. */
#include "tests/c/served.h"

enum {
    GOLDEN_SAMPLES = 72,
    UNEVEN_SAMPLES = 2000,
};

/* Writes the samples from `first` up to `end`, each as one member that is named by its id. */
static void write_samples(const char *name, unsigned first, unsigned end,
                          size_t (*bytes_of)(unsigned id))
{
    static const uint8_t zeros[LARGEST_BYTES];
    tar_buffer tar = {0};
    tar_begin(&tar, TAR_USTAR);
    for (unsigned id = first; id < end; id++) {
        char member[30];
        snprintf(member, sizeof member, "%u.bin", id);
        tar_add_file(&tar, member, zeros, bytes_of(id));
    }
    save_tar(&tar, name, 0);
}

static size_t golden_bytes(unsigned id)
{
    return (size_t)100 * (id % 13);
}

static bool is_large(unsigned id)
{
    return id < UNEVEN_SAMPLES / 2;
}

static size_t uneven_bytes(unsigned id)
{
    return is_large(id) ? 9700 : 500;
}

static int make_datasets(void **state)
{
    make_dataset(state);
    write_samples("golden0.tar", 0, 40, golden_bytes);
    write_samples("golden1.tar", 40, 47, golden_bytes);
    write_samples("golden2.tar", 47, GOLDEN_SAMPLES, golden_bytes);
    write_samples("uneven0.tar", 0, UNEVEN_SAMPLES / 2, uneven_bytes);
    write_samples("uneven1.tar", UNEVEN_SAMPLES / 2, UNEVEN_SAMPLES, uneven_bytes);
    return 0;
}

/* Reads the next epoch, which must have `count` samples, into `ids` by position. */
static void read_ids(sf_feed *feed, unsigned *ids, size_t count)
{
    size_t read = 0;
    for (sf_batch *batch; (batch = next_batch(feed)); sf_batch_release(batch)) {
        for (size_t i = 0; i < sf_batch_size(batch); i++, read++) {
            assert_in_range(sf_batch_position(batch, i), 0, count - 1);
            ids[sf_batch_position(batch, i)] = (unsigned)strtoul(sf_batch_key(batch, i), NULL, 10);
        }
    }
    assert_int_equal(read, count);
}

static void the_golden_orders_are_delivered(void **state)
{
    (void)state;
    /* These are rows of docs/order-1.md and docs/order.md. Zero means a setting's default. */
    static const struct {
        uint32_t order, seed, lanes, piece_bytes;
        sf_shuffle shuffle;
        unsigned ids[12];
    } rows[] = {
        {1, 0, 0, 0, SF_SHUFFLE_PIECES, {46, 65, 37, 0, 41, 66, 28, 12, 43, 52, 32, 7}},
        {1, 1337, 4, 8192, SF_SHUFFLE_PIECES, {47, 28, 69, 60, 52, 26, 71, 62, 50, 30, 70, 63}},
        {2, 0, 0, 0, SF_SHUFFLE_PIECES, {65, 37, 0, 66, 12, 52, 28, 46, 7, 59, 32, 18}},
        {0, 1337, 0, 2048, SF_SHUFFLE_PIECES, {22, 38, 68, 71, 37, 17, 64, 40, 21, 50, 56, 59}},
        {2, 1337, 32, 2048, SF_SHUFFLE_PIECES, {23, 19, 38, 7, 50, 62, 26, 53, 18, 3, 13, 44}},
        {2, 1337, 2, 8192, SF_SHUFFLE_SHARDS, {47, 40, 48, 50, 49, 53, 43, 57, 56, 54, 42, 52}},
    };
    for (size_t i = 0; i < SF_COUNT(rows); i++) {
        sf_settings settings = settings_for("golden{0..2}.tar");
        settings.order = rows[i].order;
        settings.seed = rows[i].seed;
        settings.lanes = rows[i].lanes;
        settings.piece_bytes = rows[i].piece_bytes;
        settings.shuffle = rows[i].shuffle;
        sf_feed *feed = open_feed(&settings);
        unsigned ids[GOLDEN_SAMPLES];
        read_ids(feed, ids, GOLDEN_SAMPLES);
        sf_feed_close(feed);
        expect(memcmp(ids, rows[i].ids, sizeof rows[i].ids) == 0, "row %zu differs", i);
    }
}

static void each_tenth_of_an_epoch_has_the_datasets_mix(void **state)
{
    (void)state;
    enum {
        SEEDS = 8,
        TENTH = UNEVEN_SAMPLES / 10
    };
    unsigned large[10] = {0}, ids[UNEVEN_SAMPLES] = {0};
    sf_settings settings = settings_for("uneven{0..1}.tar");
    settings.lanes = 128;
    settings.piece_bytes = 32 * SF_KIB;
    for (settings.seed = 0; settings.seed < SEEDS; settings.seed++) {
        sf_feed *feed = open_feed(&settings);
        read_ids(feed, ids, UNEVEN_SAMPLES);
        sf_feed_close(feed);
        for (size_t i = 0; i < UNEVEN_SAMPLES; i++)
            large[i / TENTH] += is_large(ids[i]);
    }
    for (size_t i = 0; i < 10; i++)
        assert_in_range(large[i], SEEDS * TENTH * 44 / 100, SEEDS * TENTH * 56 / 100);
}

static void an_epoch_size_of_all_samples_gives_each_once(void **state)
{
    (void)state;
    sf_settings settings = settings_for("uneven{0..1}.tar");
    settings.epoch_size = UNEVEN_SAMPLES;
    for (settings.shuffle = SF_SHUFFLE_PIECES; settings.shuffle <= SF_SHUFFLE_SHARDS;
         settings.shuffle++) {
        sf_feed *feed = open_feed(&settings);
        for (size_t epoch = 0; epoch < EPOCHS; epoch++) {
            unsigned ids[UNEVEN_SAMPLES] = {0};
            bool seen[UNEVEN_SAMPLES] = {0};
            read_ids(feed, ids, UNEVEN_SAMPLES);
            for (size_t i = 0; i < UNEVEN_SAMPLES; i++)
                seen[ids[i]] = true;
            assert_null(memchr(seen, false, sizeof seen));
        }
        sf_feed_close(feed);
    }
}

static void filters_keep_samples_before_they_are_batched(void **state)
{
    (void)state;
    tar_buffer tar = {0};
    tar_begin(&tar, TAR_USTAR);
    for (unsigned id = 0; id < 100; id++) {
        char name[30];
        char json[30];
        snprintf(name, sizeof name, "%u.json", id);
        int bytes = snprintf(json, sizeof json, "{\"digit\": %u}", id % 10);
        tar_add_file(&tar, name, (const uint8_t *)json, (size_t)bytes);
    }
    save_tar(&tar, "digits.tar", 0);
    sf_settings settings = settings_for("digits.tar");
    settings.filters = "[[\"json.digit\", \"in\", [3]]]";
    sf_feed *feed = open_feed(&settings);
    unsigned ids[10] = {0};
    read_ids(feed, ids, 10);
    sf_feed_close(feed);
    unsigned tens = 0;
    for (size_t i = 0; i < 10; i++)
        tens |= (unsigned)(ids[i] % 10 == 3) << ids[i] / 10;
    assert_int_equal(tens, 0x3ff);
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return EXIT_FAILURE;
    command = argv[1];
    const struct CMUnitTest tests[] = {
        SERVER_TEST(the_golden_orders_are_delivered),
        SERVER_TEST(each_tenth_of_an_epoch_has_the_datasets_mix),
        SERVER_TEST(an_epoch_size_of_all_samples_gives_each_once),
        SERVER_TEST(filters_keep_samples_before_they_are_batched),
    };
    return cmocka_run_group_tests(tests, make_datasets, remove_dataset);
}
