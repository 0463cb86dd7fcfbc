/* The input is a message from a peer, whose checksum is taken to be right. Its tables go into a
 * store of pieces and into one of whole shards. It is also read as a file of cached tables. */
#include "runtime/server/dataset/table_message.h"
#include "tests/fuzz/target.h"

enum {
    UNIT = 512
};

static uint64_t first_pieces[] = {0, 2, 200};
static const sf_order orders[] = {
    {.settings.mode = SF_ORDER_PIECES, .shards = 2, .pieces = 200, .first_piece = first_pieces},
    {.settings.mode = SF_ORDER_SHARDS, .shards = 2, .pieces = 2},
};
static const sf_scan_plan plan = {.shard_bytes = SF_GIB, .start = SF_MIB};

static void add_table(sf_table_store *store, const sf_table_message_item *item)
{
    sf_table_outcome outcome = sf_table_store_add(store, item->id, &item->record);
    if (outcome == SF_TABLE_REFUSED)
        return;
    sf_table_record record;
    sf_scan_result table;
    uint64_t origin = 0;
    insist(sf_table_store_find(store, item->id, &record));
    insist(outcome == SF_TABLE_CONTRADICTS || sf_table_records_agree(&record, &item->record));
    insist(store->counted_pieces <= store->order->pieces);
    if (!record.span_bytes || !sf_table_record_to_scan(&record, &plan, UNIT, &table, &origin))
        return;
    insist(origin >= plan.start && (!table.piece_goes_on || table.next_start > plan.start));
    for (uint32_t i = 0, end = 0; i < table.count; end = table.spans[i++].end)
        insist(end <= table.spans[i].first && table.spans[i].first < table.spans[i].end);
    free(table.spans);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    sf_table_message_head head;
    sf_decoder items;
    sf_encoder message = {0};
    sf_table_message_head_decode(data, bytes, &head, &items);
    sf_encode_bytes(&message, data, bytes);
    sf_encode_checksum(&message);
    for (size_t i = 0; i < SF_COUNT(orders) && !message.failed; i++) {
        sf_table_store store = {.order = &orders[i], .window_units = 4, .max_span_bytes = 20};
        if (sf_table_message_head_decode(message.data, message.bytes, &head, &items)) {
            for (sf_table_message_item item; sf_table_message_item_decode(&items, &item);) {
                if (item.kind == SF_ITEM_TABLE)
                    add_table(&store, &item);
            }
            insist(!items.failed);
        }
        sf_table_store_decode(&store, &(sf_decoder){data, data + bytes, false});
        sf_table_store_clear(&store);
    }
    free(message.data);
    return 0;
}

void make_seeds(seed_taker *take)
{
    sf_span spans[] = {{3, 9, 0}, {9, 300, 0}, {310, 70000, 0}};
    sf_encoder message = {0};
    sf_encoder file = {0};
    sf_table_message_head_encode(&message, &(sf_table_message_head){7, 8, 2});
    for (uint32_t i = 0; i < 3 * SF_ITEM_KINDS; i++) {
        sf_encoder encoded = {0};
        const sf_scan_result table = {.spans = spans,
                                      .count = i % 4,
                                      .unit_bytes = UNIT,
                                      .skipped = i % 3,
                                      .sample_bytes = 9 * (uint64_t)UNIT,
                                      .next_start = plan.start + UNIT,
                                      .piece_goes_on = i % 6 == 1};
        const sf_table_message_item item = {
            .kind = (sf_item_kind)(i % SF_ITEM_KINDS),
            .id = {i % 2, i / 8},
            .record = sf_table_record_from_scan(&table, &plan, i == 6, &encoded)};
        sf_table_message_item_encode(&message, &item);
        sf_window_id_encode(&file, (sf_window_id){1, i});
        sf_table_record_encode(&file, &item.record);
        free(encoded.data);
    }
    take(message.data, message.bytes);
    take(file.data, file.bytes);
    free(message.data);
    free(file.data);
}
