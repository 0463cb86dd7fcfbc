#include "sampler/permutation.h"
#include "sampler/rounds.h"
#include "tests/c/support.h"

#include <stdlib.h>

enum {
    MAX_LEAVES = 64,
    MAX_COUNT = 600,
};

static void spread_is_a_permutation(void **state)
{
    (void)state;
    for (uint64_t count = 1; count < MAX_COUNT; count += 1 + count / 8) {
        bool seen[MAX_COUNT] = {0};
        for (uint64_t i = 0; i < count; i++) {
            uint64_t element = sf_spread(sf_key_fold(1, count), count, i);
            assert_true(element < count && !seen[element]);
            seen[element] = true;
        }
    }
}

static void each_run_of_spread_covers_the_whole_range(void **state)
{
    (void)state;
    const uint64_t stretch = 1500000;
    for (uint64_t first = 0; first < 32 * stretch; first += 32 * UINT64_C(9973)) {
        uint64_t stretches = 0;
        for (uint64_t i = first; i < first + 32; i++)
            stretches |= UINT64_C(1) << sf_spread(7, 32 * stretch, i) / stretch;
        assert_int_equal(stretches, UINT32_MAX);
    }
}

static void a_sorted_list_has_the_elements_of_its_indexes(void **state)
{
    (void)state;
    rng random = {1};
    for (uint64_t count = 1; count < MAX_COUNT; count++) {
        uint64_t key = rng_below(&random, UINT64_MAX);
        uint64_t values[7];
        sf_spread_list list = {.first_index = rng_below(&random, count), .values = values};
        list.end_index = list.first_index + rng_below(&random, count - list.first_index + 1);
        bool is_wanted[MAX_COUNT] = {0};
        for (uint64_t i = list.first_index; i < list.end_index; i++)
            is_wanted[sf_spread(key, count, i)] = true;
        bool is_listed[MAX_COUNT] = {0};
        for (list.count = list.capacity = SF_COUNT(values); list.count == list.capacity;) {
            list.count = 0;
            sf_spread_sorted(key, count, &list);
            for (uint32_t i = 0; i < list.count; i++) {
                assert_in_range(values[i], list.least, count - 1);
                is_listed[values[i]] = true;
                list.least = values[i] + 1;
            }
        }
        assert_memory_equal(is_listed, is_wanted, sizeof is_wanted);
    }
}

static sf_shares random_shares(rng *random, uint64_t *words, uint64_t max_weight)
{
    sf_shares shares = sf_shares_in(words, 1U << rng_below(random, 7));
    for (uint32_t leaf = 0; leaf < shares.leaves; leaf++)
        sf_shares_weights(&shares)[leaf] =
            rng_one_in(random, 4) ? 0 : rng_below(random, max_weight);
    sf_shares_seal(&shares, rng_below(random, UINT64_MAX));
    return shares;
}

static void each_position_goes_to_the_next_item_of_one_leaf(void **state)
{
    (void)state;
    rng random = {1};
    for (int i = 0; i < 300; i++) {
        uint64_t words[3 * MAX_LEAVES], given[MAX_LEAVES] = {0};
        sf_leaf_share list[MAX_LEAVES];
        sf_shares shares = random_shares(&random, words, i % 2 ? 3 : 40);
        for (uint64_t position = 0; position < sf_shares_total(&shares); position++) {
            assert_int_equal(sf_shares_list(&shares, position, position + 1, list), 1);
            assert_int_equal(list->count, 1);
            assert_int_equal(list->first, given[list->leaf]++);
            assert_int_equal(sf_shares_position(&shares, list->leaf, list->first), position);
        }
        assert_memory_equal(given, sf_shares_weights(&shares), shares.leaves * sizeof *given);
    }
}

static void any_stretch_gives_the_first_leaves_their_share_however_large_the_weights(void **state)
{
    (void)state;
    rng random = {2};
    for (int i = 0; i < 2000; i++) {
        uint64_t words[3 * MAX_LEAVES];
        sf_leaf_share list[MAX_LEAVES];
        sf_shares shares = random_shares(&random, words, i % 2 ? 1000 : UINT64_C(1) << 44);
        uint64_t total = sf_shares_total(&shares);
        uint64_t length = rng_below(&random, sf_min(total, 5000) + 1);
        uint64_t from = rng_below(&random, total - length + 1);
        uint64_t before = 0;
        for (uint32_t n = 0, count = sf_shares_list(&shares, from, from + length, list); n < count;
             before += list[n++].count) {
            double fair =
                (double)length * (double)sf_shares_before(&shares, list[n].leaf) / (double)total;
            assert_true((double)before > fair - 6 && (double)before < fair + 6);
            assert_in_range(sf_shares_position(&shares, list[n].leaf, list[n].first), from,
                            from + length - 1);
        }
        assert_int_equal(before, length);
    }
}

static void a_lone_sample_comes_anywhere_in_its_round_and_its_windows_life(void **state)
{
    (void)state;
    unsigned by_tenth[10] = {0}, by_round[8] = {0};
    for (uint64_t seed = 0; seed < 4000; seed++) {
        uint64_t words[3 * 2] = {[2] = 999, [3] = 1};
        sf_shares shares = sf_shares_in(words, 2);
        uint64_t key = sf_key_fold(0, seed);
        sf_shares_seal(&shares, key);
        by_tenth[sf_shares_position(&shares, 1, 0) / 100]++;
        uint64_t round = 0;
        while (!sf_window_given(key, 1, (sf_lifetime){0, 8 * SF_ROUND_TICKS},
                                (round + 1) * SF_ROUND_TICKS))
            round++;
        by_round[round]++;
    }
    for (size_t i = 0; i < SF_COUNT(by_tenth); i++)
        assert_in_range(by_tenth[i], 330, 470);
    for (size_t i = 0; i < SF_COUNT(by_round); i++)
        assert_in_range(by_round[i], 420, 580);
}

static void pieces_lanes_and_groups_fit_the_data(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        uint64_t shard_bytes, sample_bytes;
        bool is_compressed;
        uint64_t piece_bytes;
        uint32_t lanes, group_lanes;
    } cases[] = {
        {"photos", 140000000, 110000, false, 4 * SF_MIB, 256, 32},
        {"200 TB", 200000000000, 110000, false, 4 * SF_MIB, 256, 32},
        {"a small dataset of small samples", 256000, 1024, false, 64 * SF_KIB, 4096, 2048},
        {"samples of 1 MB", 1000000000, 1000000, false, 32000000, 64, 4},
        {"videos", 1000000000, 27000000, false, 864000000, 256, 8},
        {"compressed shards of 10 MB", 10000000, 5000, true, 4 * SF_MIB, 256, 256},
        {"compressed shards of 100 MB", 100 * SF_MIB, 5000, true, 4 * SF_MIB, 32, 32},
        {"compressed shards of 5 GB", 5000000000, 5000, true, 4 * SF_MIB, 16, 16},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        uint64_t sizes[1024];
        for (size_t shard = 0; shard < SF_COUNT(sizes); shard++)
            sizes[shard] = cases[i].shard_bytes;
        const sf_order_settings settings = {.lanes = 256,
                                            .mode = cases[i].is_compressed ? SF_ORDER_SHARDS
                                                                           : SF_ORDER_PIECES,
                                            .version = 2,
                                            .auto_lanes = true};
        sf_data_traits traits = {.cannot_be_cut = cases[i].is_compressed, .sources = 1};
        sf_traits_take_probes(
            &traits, &(sf_probe_result){16, 16 * cases[i].sample_bytes, cases[i].sample_bytes}, 1);
        sf_order order;
        assert_true(sf_order_open(&order, &settings, sizes, SF_COUNT(sizes), &traits));
        expect(order.piece_bytes == cases[i].piece_bytes && order.lanes == cases[i].lanes &&
                   sf_order_group_lanes(&order) == cases[i].group_lanes,
               "%s: %u lanes in groups of %u", cases[i].name, order.lanes,
               sf_order_group_lanes(&order));
        sf_order_close(&order);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spread_is_a_permutation),
        cmocka_unit_test(each_run_of_spread_covers_the_whole_range),
        cmocka_unit_test(a_sorted_list_has_the_elements_of_its_indexes),
        cmocka_unit_test(each_position_goes_to_the_next_item_of_one_leaf),
        cmocka_unit_test(any_stretch_gives_the_first_leaves_their_share_however_large_the_weights),
        cmocka_unit_test(a_lone_sample_comes_anywhere_in_its_round_and_its_windows_life),
        cmocka_unit_test(pieces_lanes_and_groups_fit_the_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
