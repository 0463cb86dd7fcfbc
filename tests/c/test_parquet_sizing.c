#include "sampler/order.h"
#include "tests/c/support.h"

#define MB UINT64_C(1000000)

typedef struct {
    const char *name;
    uint32_t files;
    sf_footer_probe probe;
    uint64_t piece_bytes;
    uint32_t lanes, rounds;
} layout;

static const layout layouts[] = {
    {"groups of 100 images", 1570, {486 * MB, 5400, 9 * MB, 515 * MB}, 9 * MB, 128, 16},
    {"groups of 1,000 documents", 2410, {2178 * MB, 726000, 3 * MB, 3700 * MB}, 3 * MB, 256, 8},
    {"unsplit groups of 100 MB", 100, {500 * MB, 5000, 100 * MB, 501 * MB}, 100 * MB, 8, 2},
    {"the same, split", 100, {500 * MB, 5000, MB, 501 * MB}, 4 * MB, 256, 8},
    {"one group a file", 100, {3000 * MB, 1048576, 3000 * MB, 5000 * MB}, 3000 * MB, 1, 1},
    {"rows that decode to 40 times their size",
     1000,
     {100 * MB, 50 * MB, 10000, 4000 * MB},
     200000,
     128,
     8},
    {"no rows", 10, {.file_bytes = 1000}, 4 << 20, 16, 1},
};

static sf_order open_order(const layout *data, sf_order_mode mode)
{
    static uint64_t sizes[4096];
    for (uint32_t i = 0; i < data->files; i++)
        sizes[i] = data->probe.file_bytes;
    sf_data_traits traits = {.sources = 1};
    sf_traits_take_footers(&traits, (sf_footer_probe[]){data->probe, {0}, data->probe}, 3);
    sf_order_settings settings = {.lanes = 256, .mode = mode, .version = 2, .auto_lanes = true};
    sf_order order;
    assert_true(sf_order_open(&order, &settings, sizes, data->files, &traits));
    return order;
}

static void usual_layouts_get_whole_groups_and_lanes_that_fit(void **state)
{
    (void)state;
    for (const layout *data = layouts; data < layouts + SF_COUNT(layouts); data++) {
        sf_order order = open_order(data, SF_ORDER_PIECES);
        expect(order.piece_bytes == data->piece_bytes && order.lanes == data->lanes &&
                   order.window_rounds == data->rounds,
               "%s: pieces of %" PRIu64 " in %u lanes, for %u rounds", data->name,
               order.piece_bytes, order.lanes, order.window_rounds);
        sf_order_close(&order);
    }
}

static void windows_of_whole_files_stay_within_the_same_memory(void **state)
{
    (void)state;
    for (const layout *data = layouts; data < layouts + SF_COUNT(layouts); data++) {
        sf_order order = open_order(data, SF_ORDER_SHARDS);
        uint64_t stored = order.window_bytes * sf_min(order.lanes, order.pieces);
        expect(stored / 1024 * order.footers.decoded_per_kib <= 1280 * SF_MIB ||
                   stored == data->probe.unit_bytes,
               "%s: %u windows of %" PRIu64, data->name, order.lanes, order.window_bytes);
        sf_order_close(&order);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_layouts_get_whole_groups_and_lanes_that_fit),
        cmocka_unit_test(windows_of_whole_files_stay_within_the_same_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
