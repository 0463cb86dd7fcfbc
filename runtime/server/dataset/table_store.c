#include "runtime/server/dataset/table_store.h"

#include "io/requests/request.h"
#include "sampler/permutation.h"

#include <stdlib.h>

enum {
    GROUP_WINDOWS = 64,
    MIN_SLOTS = 64,
};

#define ALL_COUNTED UINT64_MAX

/* The records of about GROUP_WINDOWS neighbouring windows, in the order of their arrival. Each
 * follows its place within the group. A pointer for each window would take more memory than its
 * count does. */
typedef struct sf_table_group {
    uint64_t number; /* in its shard */
    uint64_t filter; /* has the filter_bit() of each window in it */
    uint32_t shard;
    uint32_t bytes;
    bool has_spans;
    bool is_recent; /* it has changed since trim() last came by */
    uint8_t data[];
} group;

static bool is_cut(const sf_table_store *store)
{
    return store->order->settings.mode == SF_ORDER_PIECES;
}

static uint64_t places_a_group(const sf_table_store *store)
{
    return GROUP_WINDOWS * (is_cut(store) ? 1 : sf_clamp(store->window_units, 1, UINT32_MAX));
}

void sf_table_store_clear(sf_table_store *store)
{
    for (size_t i = 0; i < store->slot_count; i++)
        free(store->groups[i]);
    free((void *)store->groups);
    free(store->uncounted_places);
    *store = (sf_table_store){.order = store->order,
                              .window_units = store->window_units,
                              .max_span_bytes = store->max_span_bytes};
}

/* The slot that has the group, or else the free one where it belongs. */
static group **find_slot(const sf_table_store *store, uint32_t shard, uint64_t number)
{
    for (uint64_t at = sf_key_fold(sf_key_fold(0, shard), number);; at++) {
        group **slot = &store->groups[at & (store->slot_count - 1)];
        if (!*slot || ((*slot)->shard == shard && (*slot)->number == number))
            return slot;
    }
}

static bool reserve_slot(sf_table_store *store)
{
    if (2 * store->group_count < store->slot_count)
        return true;
    group **old = store->groups;
    size_t old_count = store->slot_count;
    size_t count = sf_max(2 * old_count, MIN_SLOTS);
    group **larger = (group **)calloc(count, sizeof(group *));
    if (!larger)
        return false;
    store->groups = larger;
    store->slot_count = count;
    for (size_t i = 0; i < old_count; i++) {
        if (old[i])
            *find_slot(store, old[i]->shard, old[i]->number) = old[i];
    }
    free((void *)old);
    return true;
}

/* Read-ahead asks for a missing window in every pump, so that answer has to be quick. */
static uint64_t filter_bit(const sf_table_store *store, sf_window_id id)
{
    return UINT64_C(1) << (is_cut(store) ? id.place : sf_key_fold(0, id.place)) % 64;
}

static sf_decoder records_of(const group *own)
{
    return (sf_decoder){own->data, own->data + own->bytes, false};
}

/* Find a window's record, and the part of its group's data that it takes. */
static bool find_record(const sf_table_store *store, sf_window_id id, sf_table_record *record,
                        sf_range *range)
{
    uint64_t places = store->slot_count ? places_a_group(store) : 0;
    const group *own = places ? *find_slot(store, id.shard, id.place / places) : NULL;
    *range = (sf_range){0};
    if (!own || !(own->filter & filter_bit(store, id)))
        return false;
    for (sf_decoder decoder = records_of(own); sf_decoder_has_more(&decoder);) {
        const uint8_t *start = decoder.at;
        uint64_t place = sf_decode_number(&decoder, UINT64_MAX);
        *record = sf_table_record_decode(&decoder);
        if (place == id.place % places) {
            *range = (sf_range){(uint64_t)(start - own->data), (uint64_t)(decoder.at - start)};
            return true;
        }
    }
    return false;
}

bool sf_table_store_find(const sf_table_store *store, sf_window_id id, sf_table_record *record)
{
    sf_range ignored;
    return find_record(store, id, record, &ignored);
}

/* Keep only what the order needs. For a piece of a cut dataset that is its numbers of samples. */
static bool drop_spans(sf_table_store *store, group **slot)
{
    sf_encoder shorter = {0};
    uint64_t span_bytes = 0;
    uint64_t windows = 0;
    for (sf_decoder decoder = records_of(*slot); sf_decoder_has_more(&decoder);) {
        sf_encode_number(&shorter, sf_decode_number(&decoder, UINT64_MAX));
        sf_table_record record = sf_table_record_decode(&decoder);
        span_bytes += record.span_bytes;
        windows += record.span_bytes > 0;
        record.span_bytes = 0;
        if (is_cut(store))
            record.sample_units = record.next_units = 0;
        sf_table_record_encode(&shorter, &record);
    }
    group *smaller = shorter.failed ? NULL : malloc(sizeof *smaller + shorter.bytes);
    if (smaller) {
        *smaller = (group){.number = (*slot)->number,
                           .filter = (*slot)->filter,
                           .shard = (*slot)->shard,
                           .bytes = (uint32_t)shorter.bytes};
        if (shorter.data)
            memcpy(smaller->data, shorter.data, shorter.bytes);
        free(*slot);
        *slot = smaller;
        store->span_bytes -= span_bytes;
        store->spanless_windows += windows;
    }
    free(shorter.data);
    return smaller != NULL;
}

/* Drop spans until they are within the limit, by the clock algorithm. A peer's table arrives some
 * time before its samples are needed, so the newest spans are the ones to keep. */
static void trim(sf_table_store *store)
{
    while (store->span_bytes > store->max_span_bytes) {
        group **slot = &store->groups[store->next_to_trim++ & (store->slot_count - 1)];
        if (*slot && (*slot)->is_recent)
            (*slot)->is_recent = false;
        else if (*slot && (*slot)->has_spans && !drop_spans(store, slot))
            return;
    }
}

/* Append a record to its group, and remove the `old` part of the group's data. */
static bool put_record(sf_table_store *store, sf_window_id id, const sf_table_record *record,
                       sf_range old)
{
    uint64_t places = places_a_group(store);
    sf_encoder encoded = {0};
    sf_encode_number(&encoded, id.place % places);
    sf_table_record_encode(&encoded, record);
    group **slot = reserve_slot(store) ? find_slot(store, id.shard, id.place / places) : NULL;
    uint64_t before = slot && *slot ? (*slot)->bytes : 0;
    group *own = slot && !encoded.failed && before + encoded.bytes <= UINT32_MAX
                     ? realloc(*slot, sizeof *own + before + encoded.bytes)
                     : NULL;
    if (own) {
        if (before == 0) {
            *own = (group){.number = id.place / places, .shard = id.shard};
            store->group_count++;
        }
        uint64_t old_end = old.offset + old.bytes;
        if (old.bytes)
            memmove(own->data + old.offset, own->data + old_end, before - old_end);
        memcpy(own->data + before - old.bytes, encoded.data, encoded.bytes);
        own->bytes = (uint32_t)(before - old.bytes + encoded.bytes);
        own->has_spans |= record->span_bytes > 0;
        own->is_recent = true;
        own->filter |= filter_bit(store, id);
        *slot = own;
    }
    free(encoded.data);
    return own != NULL;
}

static void add_to_totals(sf_table_store *store, const sf_table_record *record)
{
    store->totals.kept += record->count;
    store->totals.skipped += record->skipped;
    store->totals.is_damaged |= record->is_damaged || record->starts_damaged;
    store->counted_pieces += !record->piece_goes_on;
}

/* A whole shard's windows are counted by following them from its start. A resumed job may also
 * have scanned windows that start elsewhere, and those must not count. */
static void count_new_window(sf_table_store *store, sf_window_id id, sf_table_record record)
{
    if (is_cut(store)) {
        add_to_totals(store, &record);
        return;
    }
    uint64_t *uncounted = &store->uncounted_places[id.shard];
    for (bool is_next = id.place == *uncounted; is_next;) {
        add_to_totals(store, &record);
        id.place = *uncounted = record.piece_goes_on ? id.place + record.next_units : ALL_COUNTED;
        is_next = record.piece_goes_on && sf_table_store_find(store, id, &record);
    }
}

static bool is_of_source(const sf_table_store *store, sf_window_id id,
                         const sf_table_record *record)
{
    if (id.shard >= store->order->shards || !sf_table_record_is_valid(record))
        return false;
    return is_cut(store)
               ? id.place < sf_order_pieces_of(store->order, id.shard) && !record->piece_goes_on
               : id.place <= SF_UNSIZED;
}

sf_table_outcome sf_table_store_add(sf_table_store *store, sf_window_id id,
                                    const sf_table_record *record)
{
    if (!is_of_source(store, id, record))
        return SF_TABLE_REFUSED;
    sf_table_record known;
    sf_range old;
    bool is_known = find_record(store, id, &known, &old);
    if (is_known && !sf_table_records_agree(&known, record))
        return SF_TABLE_CONTRADICTS;
    if (is_known && (sf_table_record_has_spans(&known) || !sf_table_record_has_spans(record)))
        return SF_TABLE_KNOWN;
    if (store->is_frozen)
        return SF_TABLE_REFUSED;
    if (!is_cut(store) && !store->uncounted_places)
        store->uncounted_places = calloc(store->order->shards, sizeof(uint64_t));
    if ((!is_cut(store) && !store->uncounted_places) || !put_record(store, id, record, old))
        return SF_TABLE_REFUSED;
    store->span_bytes += record->span_bytes;
    if (is_known) {
        store->spanless_windows--;
    } else {
        store->spanless_windows += !sf_table_record_has_spans(record);
        count_new_window(store, id, *record);
    }
    trim(store);
    return SF_TABLE_ADDED;
}

void sf_window_id_encode(sf_encoder *encoder, sf_window_id id)
{
    sf_encode_number(encoder, id.shard);
    sf_encode_number(encoder, id.place);
}

sf_window_id sf_window_id_decode(sf_decoder *decoder)
{
    uint32_t shard = (uint32_t)sf_decode_number(decoder, UINT32_MAX);
    return (sf_window_id){shard, sf_decode_number(decoder, SF_UNSIZED)};
}

void sf_table_store_encode(const sf_table_store *store, sf_encoder *encoder)
{
    for (size_t i = 0; i < store->slot_count; i++) {
        const group *own = store->groups[i];
        if (!own)
            continue;
        for (sf_decoder decoder = records_of(own); sf_decoder_has_more(&decoder);) {
            uint64_t place =
                own->number * places_a_group(store) + sf_decode_number(&decoder, UINT64_MAX);
            sf_table_record record = sf_table_record_decode(&decoder);
            sf_window_id_encode(encoder, (sf_window_id){own->shard, place});
            sf_table_record_encode(encoder, &record);
        }
    }
}

bool sf_table_store_decode(sf_table_store *store, sf_decoder *decoder)
{
    while (sf_decoder_has_more(decoder)) {
        sf_window_id id = sf_window_id_decode(decoder);
        sf_table_record record = sf_table_record_decode(decoder);
        if (decoder->failed || sf_table_store_add(store, id, &record) != SF_TABLE_ADDED)
            return false;
    }
    return !decoder->failed;
}
