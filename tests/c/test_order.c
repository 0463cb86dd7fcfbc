#include "sampler/order.h"
#include "sampler/permutation.h"
#include "tests/c/support.h"

static const uint64_t shard_bytes[] = {102400, 1024, 8192, 8704, 77777, 30720};

enum {
    SHARDS = SF_COUNT(shard_bytes),
    PIECES = 13 + 1 + 1 + 2 + 10 + 4, /* of 8 KiB */
};

static sf_order open_order(sf_order_mode mode, uint32_t lanes, uint64_t epoch_size)
{
    sf_order order;
    sf_order_settings settings = {.seed = 5,
                                  .piece_bytes = 8192,
                                  .epoch_size = epoch_size,
                                  .lanes = lanes,
                                  .mode = mode,
                                  .version = 1};
    assert_true(sf_order_open(&order, &settings, shard_bytes, SHARDS,
                              &(sf_data_traits){.sample_bytes = 1024, .sources = 1}));
    return order;
}

static sf_piece item(const sf_order *order, uint64_t epoch, uint64_t index)
{
    sf_piece piece;
    assert_true(sf_order_piece(order, epoch, index % order->lanes, index / order->lanes, &piece));
    return piece;
}

static int by_place(const void *left, const void *right)
{
    const sf_piece *a = left, *b = right;
    if (a->shard != b->shard)
        return a->shard < b->shard ? -1 : 1;
    return (a->start > b->start) - (a->start < b->start);
}

static void assert_pass_tiles_shards(const sf_order *order, uint64_t pass)
{
    sf_piece pieces[PIECES];
    uint64_t first = order->settings.epoch_size ? pass * order->pieces : 0;
    for (uint64_t i = 0; i < order->pieces; i++)
        pieces[i] = item(order, pass, first + i);
    qsort(pieces, order->pieces, sizeof *pieces, by_place);
    uint64_t covered[SHARDS] = {0};
    for (const sf_piece *piece = pieces; piece < pieces + order->pieces; piece++) {
        assert_int_equal(piece->pass, pass);
        assert_int_equal(piece->start, covered[piece->shard]);
        assert_int_equal(piece->start % 512, 0);
        assert_in_range(piece->end - piece->start, 1, order->longest_piece_bytes + 512);
        covered[piece->shard] = piece->end;
    }
    assert_memory_equal(covered, shard_bytes, sizeof covered);
}

static void each_pass_tiles_the_shards_once(void **state)
{
    (void)state;
    for (sf_order_mode mode = SF_ORDER_PIECES; mode <= SF_ORDER_STORAGE; mode++) {
        for (uint32_t lanes = 1; lanes <= 256; lanes *= 2) {
            for (uint64_t epoch_size = 0; epoch_size <= 10; epoch_size += 10) {
                sf_order order = open_order(mode, lanes, epoch_size);
                assert_int_equal(order.pieces, mode == SF_ORDER_PIECES ? PIECES : SHARDS);
                for (uint64_t pass = 0; pass < 3; pass++)
                    assert_pass_tiles_shards(&order, pass);
                sf_order_close(&order);
            }
        }
    }
}

static void lanes_end_after_one_pass(void **state)
{
    (void)state;
    sf_order order = open_order(SF_ORDER_PIECES, 8, 0);
    sf_piece piece;
    for (uint32_t i = 0; i < 2 * PIECES; i++)
        assert_int_equal(sf_order_piece(&order, 0, i % 8, i / 8, &piece), i < PIECES);
    sf_order_close(&order);
}

static void an_epoch_size_chains_the_passes(void **state)
{
    (void)state;
    sf_order endless = open_order(SF_ORDER_PIECES, 256, 10);
    sf_order plain = open_order(SF_ORDER_PIECES, 256, 0);
    assert_int_equal(endless.lanes, 16);
    assert_int_equal(plain.lanes, 32);
    unsigned moved = 0;
    for (uint64_t i = 0; i < 3 * PIECES; i++) {
        sf_piece got = item(&endless, 99, i);
        sf_piece want = item(&plain, i / PIECES, i % PIECES);
        sf_piece in_first_pass = item(&plain, 0, i % PIECES);
        assert_int_equal(by_place(&got, &want), 0);
        moved += by_place(&got, &in_first_pass) != 0;
    }
    assert_in_range(moved, 2 * PIECES - 8, 2 * PIECES);
    sf_order_close(&plain);
    sf_order_close(&endless);
}

static void storage_order_shuffles_nothing(void **state)
{
    (void)state;
    sf_order order = open_order(SF_ORDER_STORAGE, 256, 0);
    assert_int_equal(order.lanes, 1);
    for (uint32_t i = 0; i < SHARDS; i++) {
        assert_int_equal(item(&order, 3, i).shard, i);
        assert_int_equal(sf_order_window_slot(&order, 77, SHARDS, i), i);
    }
    sf_order_close(&order);
}

static void windows_are_keyed_by_seed_pass_shard_and_offset(void **state)
{
    (void)state;
    static const uint64_t values[] = {2, 5, 7, 4, 1536};
    uint64_t key = 0;
    for (size_t i = 0; i < SF_COUNT(values); i++)
        key = sf_key_fold(key, values[i]);
    sf_order order = open_order(SF_ORDER_SHARDS, 256, 0);
    assert_int_equal(sf_order_window_key(&order, &(sf_piece){.pass = 7, .shard = 4}, 1536), key);
    assert_int_equal(sf_order_window_slot(&order, key, 1000, 3), sf_permute(key, 1000, 3));
    assert_int_equal(order.window_bytes, 8192 * 256 / SHARDS);
    sf_order_close(&order);
}

static void the_automatic_piece_size_follows_dataset_and_samples(void **state)
{
    (void)state;
    static const struct {
        sf_order_mode mode;
        uint64_t total_bytes, sample_bytes, want;
    } cases[] = {
        {SF_ORDER_PIECES, 100 * SF_GIB, 1024, 4 * SF_MIB},
        {SF_ORDER_PIECES, 4 * SF_GIB, 1024, SF_MIB},
        {SF_ORDER_PIECES, 4 * SF_GIB, 100 * SF_KIB, 4 * SF_MIB},
        {SF_ORDER_PIECES, 32 * SF_MIB, 1024, 64 * SF_KIB},
        {SF_ORDER_PIECES, 10 * SF_MIB, 1024, 40 * SF_KIB},
        {SF_ORDER_PIECES, SF_MIB, 1024, 32 * SF_KIB},
        {SF_ORDER_PIECES, 100 * SF_GIB, SF_MIB, 32 * SF_MIB},
        {SF_ORDER_SHARDS, SF_MIB, SF_MIB, 4 * SF_MIB},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_order order;
        sf_order_settings settings = {.lanes = 256, .mode = cases[i].mode};
        assert_true(
            sf_order_open(&order, &settings, &cases[i].total_bytes, 1,
                          &(sf_data_traits){.sample_bytes = cases[i].sample_bytes, .sources = 1}));
        assert_int_equal(order.piece_bytes, cases[i].want);
        sf_order_close(&order);
    }
}

static void two_hundred_terabytes_open_without_a_table_of_pieces(void **state)
{
    (void)state;
    static uint64_t sizes[40000];
    for (size_t i = 0; i < SF_COUNT(sizes); i++)
        sizes[i] = 5000000000;
    sf_order order;
    assert_true(sf_order_open(&order, &(sf_order_settings){.lanes = 256}, sizes, SF_COUNT(sizes),
                              &(sf_data_traits){.sample_bytes = 100000, .sources = 1}));
    assert_int_equal(order.total_bytes, 200000000000000);
    assert_int_equal(order.pieces, 40000 * 1193);
    unsigned beyond_4_gib = 0;
    for (uint64_t i = order.pieces - 1000; i < order.pieces; i++) {
        sf_piece piece = item(&order, 0, i);
        assert_in_range(piece.shard, 0, SF_COUNT(sizes) - 1);
        assert_in_range(piece.end - piece.start, 4 * SF_MIB - 4096, 4 * SF_MIB);
        assert_true(piece.end <= sizes[0]);
        beyond_4_gib += piece.start > UINT32_MAX;
    }
    assert_in_range(beyond_4_gib, 100, 180);
    sf_order_close(&order);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pass_tiles_the_shards_once),
        cmocka_unit_test(lanes_end_after_one_pass),
        cmocka_unit_test(an_epoch_size_chains_the_passes),
        cmocka_unit_test(storage_order_shuffles_nothing),
        cmocka_unit_test(windows_are_keyed_by_seed_pass_shard_and_offset),
        cmocka_unit_test(the_automatic_piece_size_follows_dataset_and_samples),
        cmocka_unit_test(two_hundred_terabytes_open_without_a_table_of_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
