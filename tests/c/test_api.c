/* Feeds, through the shared library.
 * The arguments are the paths of the command and of the example trainer. */
#include "tests/c/served.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>

static const char *example;

/* Check all of a sample's bytes, and return its id. */
static unsigned check_sample(const sf_batch *batch, size_t sample)
{
    unsigned id = (unsigned)strtoul(sf_batch_key(batch, sample), NULL, 10);
    uint8_t want[LARGEST_BYTES];
    assert_int_equal(sf_batch_field_count(batch, sample), 2);
    sf_field field = sf_batch_field(batch, sample, 0);
    assert_string_equal(field.name, "bin");
    assert_int_equal((uintptr_t)field.data % 512, 0);
    assert_int_equal(field.bytes, sample_data(id, want));
    assert_true(memcmp(field.data, want, field.bytes) == 0);
    field = sf_batch_find(batch, sample, "id;cls;bin");
    assert_memory_equal(field.data, &id, sizeof id);
    assert_null(sf_batch_find(batch, sample, "jpg").data);
    size_t tar_bytes;
    const char *tar = sf_batch_tar(batch, sample, &tar_bytes);
    assert_ptr_equal(tar + tar_bytes - 512, field.data);
    return id;
}

/** Samples by their position. */
typedef struct {
    unsigned ids[SAMPLES];
    size_t count, pads;
} epoch;

static void record_and_release(epoch *into, sf_batch *batch)
{
    for (size_t i = 0; i < sf_batch_size(batch); i++) {
        assert_in_range(sf_batch_position(batch, i), 0, SAMPLES - 1);
        into->ids[sf_batch_position(batch, i)] = check_sample(batch, i);
        into->count += !sf_batch_is_pad(batch, i);
        into->pads += sf_batch_is_pad(batch, i);
    }
    sf_batch_release(batch);
}

static epoch read_epoch(sf_feed *feed)
{
    epoch read = {0};
    for (sf_batch *batch; (batch = next_batch(feed));)
        record_and_release(&read, batch);
    return read;
}

static epoch first_epoch(const sf_settings *settings)
{
    sf_feed *feed = open_feed(settings);
    epoch read = read_epoch(feed);
    sf_feed_close(feed);
    return read;
}

static void assert_same_from(const epoch *got, const epoch *want, size_t position)
{
    assert_int_equal(got->count, want->count - position);
    assert_memory_equal(got->ids + position, want->ids + position, got->count * sizeof *got->ids);
}

static void each_epoch_has_every_sample_in_a_new_order(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    settings.end_epoch = 2;
    sf_feed *feed = open_feed(&settings);
    epoch epochs[2];
    for (size_t e = 0; e < 2; e++) {
        epochs[e] = read_epoch(feed);
        assert_int_equal(epochs[e].count, SAMPLES);
        bool seen[SAMPLES] = {0};
        for (size_t i = 0; i < SAMPLES; i++)
            seen[epochs[e].ids[i]] = true;
        assert_null(memchr(seen, false, sizeof seen));
        assert_int_equal(sf_feed_epoch(feed), e + 1);
        assert_int_equal(sf_feed_position(feed), 0);
    }
    assert_memory_not_equal(epochs[0].ids, epochs[1].ids, sizeof epochs[0].ids);
    assert_null(next_batch(feed));
    assert_null(sf_feed_warning(feed));
    sf_feed_close(feed);
}

static void without_shuffling_samples_come_as_stored(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    settings.shuffle = SF_SHUFFLE_NONE;
    epoch read = first_epoch(&settings);
    for (size_t i = 0; i < SAMPLES; i++)
        assert_int_equal(read.ids[i], i);
}

static void ranks_together_read_what_one_would(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    epoch want = first_epoch(&settings), got = {0};
    sf_feed *feeds[3];
    settings.world_size = 3;
    for (settings.rank = 0; settings.rank < 3; settings.rank++)
        feeds[settings.rank] = open_feed(&settings);
    size_t turn = 0;
    for (sf_batch *batch; (batch = next_batch(feeds[turn % 3])); turn++)
        record_and_release(&got, batch);
    assert_int_equal(turn, 3 * 21);
    assert_int_equal(got.pads, 1);
    assert_same_from(&got, &want, 0);
    for (size_t rank = 0; rank < 3; rank++)
        sf_feed_close(feeds[rank]);
}

static void borrowed_batches_are_released_in_any_order(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    epoch want = first_epoch(&settings), got = {0};
    settings.memory_bytes = 2 * SF_MIB; /* so that pages are reused around those borrowed */
    sf_feed *feed = open_feed(&settings);
    sf_batch *held[7]; /* an epoch has 63 batches */
    rng random = {1};
    while (got.count < SAMPLES) {
        for (size_t i = 0; i < SF_COUNT(held); i++)
            assert_non_null(held[i] = next_batch(feed));
        for (size_t left = SF_COUNT(held); left > 0; left--) {
            size_t i = rng_below(&random, left);
            record_and_release(&got, held[i]);
            held[i] = held[left - 1];
        }
    }
    assert_null(next_batch(feed));
    assert_same_from(&got, &want, 0);
    sf_feed_close(feed);
}

static void a_lone_feed_that_borrows_all_memory_is_told_so(void **state)
{
    (void)state;
    for (uint32_t batch_size = 3; batch_size <= 8; batch_size++) {
        sf_settings settings = settings_for(DATASET);
        settings.batch_size = batch_size;
        settings.memory_bytes = SF_MIB;
        settings.stall_timeout_ms = 300; /* which it has no reason to wait for */
        sf_feed *feed = open_feed(&settings);
        sf_batch *held[64];
        size_t count = 0;
        sf_error err;
        int rc;
        while ((rc = try_next(feed, &held[count], &err)) == 0)
            assert_true(++count < SF_COUNT(held));
        while (count > 0)
            record_and_release(&(epoch){0}, held[--count]);
        sf_feed_close(feed);
        assert_int_equal(rc, SF_ESETTING);
        assert_contains(err.message, "this loader has not released");
    }
}

static void batches_stay_valid_after_their_feed_is_closed(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    settings.memory_bytes = SF_MIB;
    sf_feed *feed = open_feed(&settings);
    sf_batch *batch = next_batch(feed);
    assert_int_equal(sf_feed_position(feed), BATCH_SIZE);
    sf_feed_close(feed);
    epoch want = first_epoch(&settings), got = {0}; /* through the same memory */
    record_and_release(&got, batch);
    assert_memory_equal(got.ids, want.ids, BATCH_SIZE * sizeof *got.ids);
    sf_batch_release(NULL);
    sf_feed_close(NULL);
}

static void check_seeks(sf_shuffle shuffle, uint64_t epoch_size)
{
    static const struct {
        size_t epoch, position;
    } places[] = {{1, 203}, {1, 40}, {2, 299}, {0, 0}, {2, 0}, {0, 117}, {1, 0}};
    sf_settings settings = settings_for(DATASET);
    settings.shuffle = shuffle;
    settings.epoch_size = epoch_size;
    settings.piece_bytes = 32 * SF_KIB;
    epoch want[EPOCHS];
    sf_feed *feed = open_feed(&settings);
    for (size_t e = 0; e < EPOCHS; e++) {
        want[e] = read_epoch(feed);
        assert_int_equal(want[e].count, epoch_size ? epoch_size : SAMPLES);
    }
    sf_feed_close(feed);

    feed = open_feed(&settings);
    for (size_t i = 0; i < SF_COUNT(places); i++) {
        assert_int_equal(sf_feed_seek(feed, places[i].epoch, places[i].position, NULL), 0);
        assert_int_equal(sf_feed_epoch(feed), places[i].epoch);
        assert_int_equal(sf_feed_position(feed), places[i].position);
        epoch got = read_epoch(feed);
        assert_same_from(&got, &want[places[i].epoch], places[i].position);
        /* Leave from within an epoch, with batches on their way. */
        for (size_t k = 0; k < i % 2 * 20; k++)
            sf_batch_release(next_batch(feed));
    }
    sf_feed_close(feed);
}

static void seeking_equals_reading_through(void **state)
{
    (void)state;
    for (sf_shuffle shuffle = SF_SHUFFLE_PIECES; shuffle <= SF_SHUFFLE_NONE; shuffle++)
        check_seeks(shuffle, 0);
}

static void seeking_equals_reading_through_with_an_epoch_size(void **state)
{
    (void)state;
    for (sf_shuffle shuffle = SF_SHUFFLE_PIECES; shuffle <= SF_SHUFFLE_NONE; shuffle++)
        check_seeks(shuffle, 300);
}

static void a_state_continues_with_another_batch_size(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    sf_feed *saver = open_feed(&settings);
    epoch want = read_epoch(saver), got = {0};
    assert_int_equal(sf_feed_seek(saver, 0, 0, NULL), 0);
    for (int step = 0; step < 40; step++)
        record_and_release(&got, next_batch(saver));
    char *json;
    assert_int_equal(sf_feed_save_state(saver, 0, &json, NULL), 0);

    settings.batch_size = 3;
    settings.memory_bytes = 64 * SF_MIB; /* a stream that has read nothing */
    sf_feed *resumed = open_feed(&settings);
    assert_int_equal(sf_feed_load_state(resumed, json, strlen(json), 60000, NULL), 0);
    assert_int_equal(sf_feed_position(resumed), 40 * BATCH_SIZE);
    for (sf_batch *batch; (batch = next_batch(resumed));)
        record_and_release(&got, batch);
    assert_memory_equal(&got, &want, sizeof want);

    settings.seed = 9;
    sf_feed *foreign = open_feed(&settings);
    sf_error err;
    assert_int_equal(sf_feed_load_state(foreign, json, strlen(json), 60000, &err), SF_ESETTING);
    assert_contains(err.message, "seed is 0 in the state but 9 here");
    assert_int_equal(sf_feed_position(foreign), 0);
    free(json);
    sf_feed_close(foreign);
    sf_feed_close(resumed);
    sf_feed_close(saver);
}

static int load_by_polling(sf_feed *feed, const char *json, sf_error *err)
{
    int rc;
    for (uint32_t timeout_ms = 0;
         (rc = sf_feed_load_state(feed, json, strlen(json), timeout_ms, err)) == SF_ETIMEOUT;)
        timeout_ms++;
    return rc;
}

static void a_state_brings_its_order_and_lanes_unless_others_are_set(void **state)
{
    (void)state;
    sf_settings open_ended = settings_for(DATASET);
    open_ended.lanes = 0;
    sf_feed *feed = open_feed(&open_ended);
    for (uint32_t i = 0; i < 4; i++) {
        sf_settings settings = open_ended;
        settings.order = 1 + i % 2;
        settings.lanes = i < 2 ? 4 : 0;
        epoch want = first_epoch(&settings), got = {0};
        sf_feed *saver = open_feed(&settings);
        for (int step = 0; step < 20; step++)
            record_and_release(&got, next_batch(saver));
        char *json;
        assert_int_equal(sf_feed_save_state(saver, 0, &json, NULL), 0);
        sf_feed_close(saver);

        assert_int_equal(sf_feed_seek(feed, 1, 0, NULL), 0);
        sf_batch *held = next_batch(feed);
        assert_int_equal(load_by_polling(feed, json, NULL), 0);
        for (sf_batch *batch; (batch = next_batch(feed));)
            record_and_release(&got, batch);
        assert_memory_equal(&got, &want, sizeof want);
        record_and_release(&(epoch){0}, held);

        settings.order = 3 - settings.order;
        settings.lanes = 0;
        want = first_epoch(&settings);
        sf_feed *other = open_feed(&settings);
        sf_batch_release(next_batch(other));
        sf_error err;
        assert_int_equal(load_by_polling(other, json, &err), SF_ESETTING);
        assert_contains(err.message, "order_version is");
        got = read_epoch(other);
        assert_same_from(&got, &want, BATCH_SIZE);
        sf_feed_close(other);
        free(json);
    }
    sf_feed_close(feed);
}

static void a_seek_past_0_warns_once_unless_the_order_is_known(void **state)
{
    (void)state;
    enum {
        UNKNOWN,
        SET,
        LOADED
    };
    for (int order = UNKNOWN; order <= LOADED; order++) {
        sf_settings settings = settings_for(DATASET);
        settings.order = order == SET ? 2 : 0;
        sf_feed *feed = open_feed(&settings);
        char *json;
        assert_int_equal(sf_feed_save_state(feed, 60000, &json, NULL), 0);
        if (order == LOADED)
            assert_int_equal(load_by_polling(feed, json, NULL), 0);
        for (uint64_t position = 0; position < 3; position++) {
            assert_int_equal(sf_feed_seek(feed, 1, position, NULL), 0);
            if (order == UNKNOWN && position == 1)
                assert_contains(sf_feed_warning(feed), "order=1");
            assert_null(sf_feed_warning(feed));
        }
        free(json);
        sf_feed_close(feed);
    }
}

/* The next batch's ids, added up. */
static unsigned sum_of_next(sf_feed *feed)
{
    sf_batch *batch = next_batch(feed);
    unsigned sum = 0;
    for (size_t i = 0; i < sf_batch_size(batch); i++)
        sum += check_sample(batch, i);
    sf_batch_release(batch);
    return sum;
}

static void a_mix_of_subsets_follows_its_steps(void **state)
{
    (void)state;
    sf_settings ones = settings_for(DATASET), hundreds = ones, settings = ones;
    ones.subset = (const uint64_t[]){1};
    hundreds.subset = (const uint64_t[]){100};
    ones.subset_count = hundreds.subset_count = 1;
    settings.url_count = 0;
    settings.mix = (const sf_settings *const[]){&ones, &hundreds};
    settings.mix_steps =
        (const sf_mix_step[]){{0, (const double[]){3, 1}}, {BATCH_SIZE, (const double[]){0, 1}}};
    settings.mix_count = settings.mix_step_count = 2;
    settings.epoch_size = 1000;
    sf_feed *feed = open_feed(&settings);
    assert_true(sf_feed_share(feed, 0, 1) > 0.2499 && sf_feed_share(feed, 0, 1) < 0.2501);
    assert_int_equal(sum_of_next(feed), 206);
    assert_int_equal(sum_of_next(feed), 800);
    sf_feed_close(feed);
}

static void a_curriculum_needs_a_difficulty_for_each_counted_sample(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    sf_feed *feed = open_feed(&settings);
    uint64_t samples = 0;
    assert_int_equal(sf_feed_count(feed, 60000, &samples, NULL), 0);
    assert_int_equal(samples, SAMPLES);
    sf_feed_close(feed);

    double difficulty[SAMPLES];
    for (unsigned id = 0; id < SAMPLES; id++)
        difficulty[id] = id;
    settings.difficulty = difficulty;
    settings.difficulty_count = SAMPLES;
    settings.curriculum = (const sf_curriculum_step[]){{0, 3}, {BATCH_SIZE, 7}};
    settings.curriculum_step_count = 2;
    feed = open_feed(&settings);
    assert_int_equal(sum_of_next(feed), 2 * (1 + 2 + 3));
    assert_int_equal(sum_of_next(feed), 7 * 8 / 2);
    sf_feed_close(feed);

    settings.difficulty_count--;
    feed = open_feed(&settings);
    sf_batch *batch;
    sf_error err;
    assert_int_equal(try_next(feed, &batch, &err), SF_ESETTING);
    assert_contains(err.message, "499 values, but the dataset has 500");
    sf_feed_close(feed);
}

static void tiny_memory_gives_the_same_order_and_bytes(void **state)
{
    (void)state;
    for (sf_shuffle shuffle = SF_SHUFFLE_PIECES; shuffle <= SF_SHUFFLE_NONE; shuffle++) {
        sf_settings settings = settings_for(DATASET);
        settings.shuffle = shuffle;
        epoch want = first_epoch(&settings);
        settings.memory_bytes = SF_MIB;
        sf_feed *feed = open_feed(&settings);
        epoch got = read_epoch(feed);
        assert_same_from(&got, &want, 0);
        assert_int_equal(stats_of(feed).memory_limit_bytes, SF_MIB);
        assert_true(stats_of(feed).memory_bytes <= SF_MIB);
        sf_feed_close(feed);
    }
}

/* Read on until the error. */
static void assert_fails(sf_feed *feed, epoch *read, int code, const char *message)
{
    sf_batch *batch;
    sf_error err;
    int rc;
    while ((rc = try_next(feed, &batch, &err)) == 0)
        record_and_release(read, batch);
    assert_int_equal(rc, code);
    assert_int_equal(err.code, code);
    assert_contains(err.message, message);
}

static void a_missing_shard_is_named_and_can_be_supplied(void **state)
{
    (void)state;
    sf_settings settings = settings_for("{0,1,late}.tar");
    sf_feed *feed = open_feed(&settings);
    assert_fails(feed, &(epoch){0}, SF_ESOURCE, "late.tar");
    write_shard("late.tar", 2, 0);
    assert_int_equal(read_epoch(feed).count, SAMPLES);
    sf_feed_close(feed);
}

static void a_truncated_shard_fails_again_at_the_same_place(void **state)
{
    (void)state;
    write_shard("short.tar", 2, 1024);
    sf_settings settings = settings_for("{0,1,short}.tar");
    sf_feed *feed = open_feed(&settings);
    epoch read = {0};
    assert_fails(feed, &read, SF_EDATA, "short.tar");
    size_t count = read.count;
    assert_fails(feed, &read, SF_EDATA, "truncated");
    assert_int_equal(read.count, count);
    assert_int_equal(sf_feed_position(feed), count);
    sf_feed_close(feed);
}

static void a_batch_larger_than_memory_is_an_error(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    settings.memory_bytes = SF_MIB;
    settings.batch_size = 400;
    sf_feed *feed = open_feed(&settings);
    assert_fails(feed, &(epoch){0}, SF_ESETTING, "no room for a batch");
    sf_feed_close(feed);
}

static void the_oldest_batch_cannot_be_kept_for_ever(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    settings.batch_size = 64;
    settings.epoch_size = 1000000;
    sf_feed *feed = open_feed(&settings);
    sf_batch *oldest = next_batch(feed), *batch;
    for (int i = 0; i < 63; i++)
        sf_batch_release(next_batch(feed));
    sf_error err;
    assert_int_equal(try_next(feed, &batch, &err), SF_ESETTING);
    assert_contains(err.message, "still borrowed");
    record_and_release(&(epoch){0}, oldest);
    batch = next_batch(feed);
    assert_int_equal(sf_feed_position(feed), 65 * 64);
    sf_batch_release(batch);
    sf_feed_close(feed);
}

static void assert_not_opened(const sf_settings *settings, int code, const char *message)
{
    sf_feed *feed = keeper;
    sf_error err;
    assert_int_equal(sf_feed_open(settings, &feed, NULL), code);
    assert_null(feed);
    assert_int_equal(sf_feed_open(settings, &feed, &err), code);
    assert_contains(err.message, message);
}

#define assert_refused(member, value, message)             \
    do {                                                   \
        sf_settings changed = settings_for(DATASET);       \
        changed.member = value;                            \
        assert_not_opened(&changed, SF_ESETTING, message); \
    } while (0)

static void impossible_settings_are_named(void **state)
{
    (void)state;
    assert_refused(batch_size, 0, "batch_size must be from 1");
    assert_refused(rank, 1, "rank must be from 0 to 0, not 1");
    assert_refused(tail, 3, "tail must be");
    assert_refused(shuffle, 9, "shuffle must be");
    assert_refused(lanes, 48, "power of two, not 48");
    assert_refused(piece_bytes, 511, "piece_size");
    assert_refused(memory_bytes, SF_MIB - 1, "memory");
    assert_refused(url_count, 0, "the dataset is empty");
    assert_refused(urls, NULL, "is NULL");
    assert_refused(header_count, 1, "is NULL");
    assert_refused(struct_size, 0, "struct_size");
    assert_not_opened(NULL, SF_ESETTING, "struct_size");
}

static void a_missing_server_program_is_named(void **state)
{
    (void)state;
    sf_settings settings = settings_for(DATASET);
    setenv("SHARDFEED_SERVER", path_of("unused.sock"), 1);
    settings.server_program = path_of("no-such-program");
    assert_not_opened(&settings, SF_ESYSTEM, "no-such-program");
}

static void older_and_newer_callers_are_understood(void **state)
{
    (void)state;
    struct {
        sf_settings known;
        uint64_t added;
    } newer = {settings_for(DATASET), 1};
    newer.known.struct_size = sizeof newer;
    assert_not_opened(&newer.known, SF_ESETTING, "newer than this library");
    newer.added = 0;
    epoch want = first_epoch(&newer.known);

    sf_settings older = settings_for(DATASET);
    older.struct_size = offsetof(sf_settings, epoch_size);
    older.epoch_size = 1; /* beyond its end */
    epoch got = first_epoch(&older);
    assert_same_from(&got, &want, 0);

    sf_stats stats = {.struct_size = offsetof(sf_stats, requests), .requests = 77};
    assert_int_equal(sf_feed_stats(keeper, &stats, NULL), 0);
    assert_int_equal(stats.server_pid, server_pid);
    assert_int_equal(stats.requests, 77);
}

static void the_example_counts_the_dataset(void **state)
{
    (void)state;
    size_t bytes = 0;
    for (unsigned id = 0; id < SAMPLES; id++)
        bytes += sample_data(id, (uint8_t[LARGEST_BYTES]){0}) + sizeof id;
    char want[100], got[100] = "";
    snprintf(want, sizeof want, "rank 0 of 1: %d samples, %zu bytes\n", SAMPLES, bytes);
    setenv("EXAMPLE", example, 1);
    setenv("URL", path_of(DATASET), 1);
    FILE *output = popen("RANK=0 WORLD_SIZE=1 \"$EXAMPLE\" \"$URL\"", "r");
    assert_non_null(fgets(got, sizeof got, output));
    assert_int_equal(pclose(output), 0);
    assert_string_equal(got, want);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return EXIT_FAILURE;
    command = argv[1];
    example = argv[2];
    const struct CMUnitTest tests[] = {
        SERVER_TEST(each_epoch_has_every_sample_in_a_new_order),
        SERVER_TEST(without_shuffling_samples_come_as_stored),
        SERVER_TEST(ranks_together_read_what_one_would),
        SERVER_TEST(borrowed_batches_are_released_in_any_order),
        SERVER_TEST(a_lone_feed_that_borrows_all_memory_is_told_so),
        SERVER_TEST(batches_stay_valid_after_their_feed_is_closed),
        SERVER_TEST(seeking_equals_reading_through),
        SERVER_TEST(seeking_equals_reading_through_with_an_epoch_size),
        SERVER_TEST(a_state_continues_with_another_batch_size),
        SERVER_TEST(a_state_brings_its_order_and_lanes_unless_others_are_set),
        SERVER_TEST(a_seek_past_0_warns_once_unless_the_order_is_known),
        SERVER_TEST(a_mix_of_subsets_follows_its_steps),
        SERVER_TEST(a_curriculum_needs_a_difficulty_for_each_counted_sample),
        SERVER_TEST(tiny_memory_gives_the_same_order_and_bytes),
        SERVER_TEST(a_missing_shard_is_named_and_can_be_supplied),
        SERVER_TEST(a_truncated_shard_fails_again_at_the_same_place),
        SERVER_TEST(a_batch_larger_than_memory_is_an_error),
        SERVER_TEST(the_oldest_batch_cannot_be_kept_for_ever),
        SERVER_TEST(impossible_settings_are_named),
        SERVER_TEST(a_missing_server_program_is_named),
        SERVER_TEST(older_and_newer_callers_are_understood),
        SERVER_TEST(the_example_counts_the_dataset),
    };
    return cmocka_run_group_tests(tests, make_dataset, remove_dataset);
}
