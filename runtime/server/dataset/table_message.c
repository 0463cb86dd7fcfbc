#include "runtime/server/dataset/table_message.h"

static bool has_rank(sf_item_kind kind)
{
    return kind == SF_ITEM_RANK || kind == SF_ITEM_ASK || kind == SF_ITEM_MISSED;
}

static bool has_window(sf_item_kind kind)
{
    return kind == SF_ITEM_TABLE || kind == SF_ITEM_ASK || kind == SF_ITEM_TARGET;
}

void sf_table_message_head_encode(sf_encoder *encoder, const sf_table_message_head *head)
{
    sf_encode_number(encoder, SF_TABLE_FORMAT_VERSION);
    sf_encode_number(encoder, head->key);
    sf_encode_number(encoder, head->sender);
    sf_encode_number(encoder, head->world_size);
}

void sf_table_message_item_encode(sf_encoder *encoder, const sf_table_message_item *item)
{
    sf_encode_number(encoder, item->kind);
    if (has_rank(item->kind))
        sf_encode_number(encoder, item->rank);
    if (has_window(item->kind)) {
        sf_encode_number(encoder, item->source);
        sf_window_id_encode(encoder, item->id);
    }
    if (item->kind == SF_ITEM_ASK) {
        sf_encode_number(encoder, item->pass);
        sf_encode_number(encoder, item->item);
    }
    if (item->kind == SF_ITEM_TABLE)
        sf_table_record_encode(encoder, &item->record);
    if (item->kind == SF_ITEM_ECHO)
        sf_encode_number(encoder, item->heard);
    if (item->kind == SF_ITEM_SAMPLE) {
        sf_encode_number(encoder, item->source);
        sf_encode_number(encoder, item->sample.shard);
        sf_encode_number(encoder, item->sample.key_hash);
        sf_encode_number(encoder, item->sample.field_bits);
    }
    if (item->kind == SF_ITEM_TARGET) {
        sf_encode_number(encoder, item->sealed_bytes);
        sf_encode_bytes(encoder, item->sealed, item->sealed_bytes);
    }
}

bool sf_table_message_head_decode(const uint8_t *message, size_t bytes, sf_table_message_head *head,
                                  sf_decoder *items)
{
    *items = sf_decode_checked(message, bytes);
    if (sf_decode_number(items, UINT64_MAX) != SF_TABLE_FORMAT_VERSION)
        return false;
    head->key = sf_decode_number(items, UINT64_MAX);
    head->sender = sf_decode_number(items, UINT64_MAX);
    head->world_size = (uint32_t)sf_decode_number(items, UINT32_MAX);
    sf_decoder trial = *items;
    for (sf_table_message_item item; sf_table_message_item_decode(&trial, &item);) {
    }
    return !trial.failed;
}

bool sf_table_message_item_decode(sf_decoder *items, sf_table_message_item *item)
{
    if (!sf_decoder_has_more(items))
        return false;
    *item =
        (sf_table_message_item){.kind = (sf_item_kind)sf_decode_number(items, SF_ITEM_KINDS - 1)};
    if (has_rank(item->kind))
        item->rank = (uint32_t)sf_decode_number(items, UINT32_MAX);
    if (has_window(item->kind)) {
        item->source = (uint32_t)sf_decode_number(items, UINT32_MAX);
        item->id = sf_window_id_decode(items);
    }
    if (item->kind == SF_ITEM_ASK) {
        item->pass = sf_decode_number(items, UINT64_MAX);
        item->item = sf_decode_number(items, SF_MAX_POSITION);
    }
    if (item->kind == SF_ITEM_TABLE)
        item->record = sf_table_record_decode(items);
    if (item->kind == SF_ITEM_ECHO)
        item->heard = sf_decode_number(items, UINT64_MAX);
    if (item->kind == SF_ITEM_SAMPLE) {
        item->source = (uint32_t)sf_decode_number(items, UINT32_MAX);
        item->sample.shard = (uint32_t)sf_decode_number(items, UINT32_MAX);
        item->sample.key_hash = sf_decode_number(items, UINT64_MAX);
        item->sample.field_bits = sf_decode_number(items, UINT64_MAX);
    }
    if (item->kind == SF_ITEM_TARGET) {
        item->sealed_bytes = sf_decode_number(items, UINT32_MAX);
        item->sealed = sf_decode_bytes(items, item->sealed_bytes);
    }
    return !items->failed;
}
