#include "runtime/server/dataset/table_message.h"
#include "tests/c/support.h"

enum {
    UNIT = 512,
    SAMPLES = 40,
    PIECES = 5000,
};

static uint64_t first_pieces[] = {0, 1000, PIECES};
static const sf_order cut_order = {
    .settings.mode = SF_ORDER_PIECES, .shards = 2, .pieces = PIECES, .first_piece = first_pieces};
static const sf_order whole_order = {.settings.mode = SF_ORDER_SHARDS, .shards = 2, .pieces = 2};
static const sf_scan_plan plan = {.shard_bytes = SF_GIB, .start = 8 * SF_MIB, .end = 12 * SF_MIB};

static sf_window_id id_of(uint64_t piece)
{
    return piece < 1000 ? (sf_window_id){0, piece} : (sf_window_id){1, piece - 1000};
}

/* Photos, with a gap here and there. */
static sf_scan_result make_table(uint64_t seed, sf_span *spans)
{
    rng random = {seed};
    sf_scan_result table = {.spans = spans, .count = SAMPLES, .unit_bytes = UNIT, .skipped = 2};
    uint32_t end = 0;
    for (uint32_t i = 0; i < SAMPLES; i++) {
        spans[i].first = end + (i == 0 || rng_one_in(&random, 20) ? 7 : 0);
        end = spans[i].end = spans[i].first + 100 + (uint32_t)rng_below(&random, 200);
    }
    table.sample_bytes = (uint64_t)end * UNIT;
    table.next_start = plan.start + (uint64_t)end * UNIT;
    return table;
}

static sf_table_outcome add(sf_table_store *store, sf_window_id id, const sf_scan_result *table)
{
    sf_encoder spans = {0};
    sf_table_record record = sf_table_record_from_scan(table, &plan, false, &spans);
    sf_table_outcome outcome = sf_table_store_add(store, id, &record);
    free(spans.data);
    return outcome;
}

static void fill(sf_table_store *store)
{
    sf_span spans[SAMPLES];
    for (uint64_t i = 0; i < PIECES; i++) {
        uint64_t piece = i * 3571 % PIECES;
        sf_scan_result table = make_table(piece, spans);
        sf_table_record record;
        assert_false(sf_table_store_is_complete(store));
        assert_int_equal(add(store, id_of(piece), &table), SF_TABLE_ADDED);
        assert_true(sf_table_store_find(store, id_of(piece), &record) && record.span_bytes > 0);
        assert_true(store->span_bytes <= store->max_span_bytes);
    }
    assert_true(sf_table_store_is_complete(store));
    assert_int_equal(store->totals.kept, PIECES * SAMPLES);
    assert_int_equal(store->totals.skipped, PIECES * 2);
}

static void a_table_comes_back_as_it_was_scanned(void **state)
{
    (void)state;
    sf_table_store store = {.order = &cut_order, .max_span_bytes = SF_MIB};
    sf_table_store copy = store;
    sf_encoder file = {0};
    fill(&store);
    assert_in_range(store.span_bytes, PIECES * SAMPLES * 2, PIECES * SAMPLES * 21 / 10);
    sf_table_store_encode(&store, &file);
    assert_true(
        sf_table_store_decode(&copy, &(sf_decoder){file.data, file.data + file.bytes, false}));
    for (uint64_t piece = 0; piece < PIECES; piece++) {
        sf_span spans[SAMPLES];
        sf_scan_result scanned = make_table(piece, spans);
        sf_scan_result found;
        sf_table_record record;
        uint64_t origin;
        assert_true(sf_table_store_find(&copy, id_of(piece), &record));
        assert_true(sf_table_record_to_scan(&record, &plan, UNIT, &found, &origin));
        assert_true(found.count == SAMPLES && found.skipped == 2 && found.spans[0].first == 0);
        assert_true(found.sample_bytes == scanned.sample_bytes &&
                    found.next_start == scanned.next_start);
        for (uint32_t i = 0; i < SAMPLES; i++) {
            sf_range got = sf_scan_range(&found, i, origin);
            sf_range want = sf_scan_range(&scanned, i, plan.start);
            assert_true(got.offset == want.offset && got.bytes == want.bytes);
        }
        free(found.spans);
    }
    free(file.data);
    sf_table_store_clear(&store);
    sf_table_store_clear(&copy);
}

static void beyond_the_limit_counts_stay_and_spans_can_return(void **state)
{
    (void)state;
    sf_table_store store = {.order = &cut_order, .max_span_bytes = 40000};
    fill(&store);
    uint64_t spanless = 0;
    uint64_t last = 0;
    for (uint64_t piece = 0; piece < PIECES; piece++) {
        sf_table_record record;
        assert_true(sf_table_store_find(&store, id_of(piece), &record) && record.count == SAMPLES);
        spanless += !sf_table_record_has_spans(&record);
        last = sf_table_record_has_spans(&record) ? last : piece;
    }
    assert_int_equal(store.spanless_windows, spanless);
    assert_in_range(spanless, PIECES - 500, PIECES - 250);

    sf_span spans[SAMPLES];
    sf_scan_result table = make_table(last, spans);
    assert_int_equal(add(&store, id_of(last), &table), SF_TABLE_ADDED);
    assert_int_equal(add(&store, id_of(last), &table), SF_TABLE_KNOWN);
    assert_int_equal(store.totals.kept, PIECES * SAMPLES);
    sf_table_store_clear(&store);
}

static void a_table_that_contradicts_or_cannot_belong_changes_nothing(void **state)
{
    (void)state;
    sf_table_store store = {.order = &cut_order, .max_span_bytes = SF_MIB};
    sf_span spans[SAMPLES];
    sf_scan_result table = make_table(0, spans);
    assert_int_equal(add(&store, (sf_window_id){2, 0}, &table), SF_TABLE_REFUSED);
    assert_int_equal(add(&store, (sf_window_id){0, 1000}, &table), SF_TABLE_REFUSED);
    assert_int_equal(add(&store, id_of(0), &table), SF_TABLE_ADDED);
    spans[SAMPLES - 1].end--;
    assert_int_equal(add(&store, id_of(0), &table), SF_TABLE_CONTRADICTS);
    spans[SAMPLES - 1].end++;
    table.count--;
    assert_int_equal(add(&store, id_of(0), &table), SF_TABLE_CONTRADICTS);
    assert_int_equal(store.totals.kept, SAMPLES);
    sf_table_store_clear(&store);
}

static void a_whole_shard_is_counted_along_its_windows_from_the_start(void **state)
{
    (void)state;
    static const struct {
        sf_window_id id;
        uint64_t next_units;
    } windows[] = {{{0, 9000}, 0}, {{0, 50}, 8950}, {{1, 0}, 0}, {{0, 100}, 8900}, {{0, 0}, 100}};
    sf_table_store store = {.order = &whole_order, .window_units = 100};
    for (size_t i = 0; i < SF_COUNT(windows); i++) {
        sf_table_record record = {.count = 1U << i,
                                  .piece_goes_on = windows[i].next_units > 0,
                                  .next_units = windows[i].next_units};
        assert_false(sf_table_store_is_complete(&store));
        assert_int_equal(sf_table_store_add(&store, windows[i].id, &record), SF_TABLE_ADDED);
    }
    assert_true(sf_table_store_is_complete(&store));
    assert_int_equal(store.totals.kept, 31 - 2); /* no window leads to the one at 50 */
    sf_table_store_clear(&store);
}

static void any_damage_to_a_message_is_noticed(void **state)
{
    (void)state;
    sf_encoder message = {0};
    sf_table_message_head head = {.key = UINT64_MAX, .sender = 5, .world_size = 64};
    sf_table_message_item item = {.kind = SF_ITEM_ASK, .rank = SF_ANY_RANK, .id = {3, 70000}};
    sf_table_message_head_encode(&message, &head);
    sf_table_message_item_encode(&message, &item);
    sf_encode_checksum(&message);
    sf_decoder items;
    for (size_t bit = 0; bit < 8 * message.bytes; bit++) {
        message.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_false(sf_table_message_head_decode(message.data, message.bytes, &head, &items));
        message.data[bit / 8] ^= (uint8_t)(1U << bit % 8);
        assert_false(sf_table_message_head_decode(message.data, bit / 8, &head, &items));
    }
    assert_true(sf_table_message_head_decode(message.data, message.bytes, &head, &items));
    assert_true(sf_table_message_item_decode(&items, &item));
    assert_true(head.key == UINT64_MAX && item.rank == SF_ANY_RANK && item.id.place == 70000);
    assert_false(sf_table_message_item_decode(&items, &item));
    free(message.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_comes_back_as_it_was_scanned),
        cmocka_unit_test(beyond_the_limit_counts_stay_and_spans_can_return),
        cmocka_unit_test(a_table_that_contradicts_or_cannot_belong_changes_nothing),
        cmocka_unit_test(a_whole_shard_is_counted_along_its_windows_from_the_start),
        cmocka_unit_test(any_damage_to_a_message_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
