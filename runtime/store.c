#include "runtime/store.h"

#include "sampler/permutation.h"

#include <assert.h>
#include <stdlib.h>

/* Enough for the pax header and header that show where the next sample starts. */
#define HEADER_BYTES (2 * SF_KIB)

void sf_store_init(sf_store *store)
{
    sf_list_init(&store->held);
    sf_list_init(&store->orphans);
    for (size_t i = 0; i < SF_STORE_BUCKETS; i++)
        sf_list_init(&store->buckets[i]);
}

static sf_link *bucket(sf_store *store, uint32_t shard, uint64_t start)
{
    return &store->buckets[sf_key_fold(sf_key_fold(0, shard), start) % SF_STORE_BUCKETS];
}

sf_window *sf_store_find(sf_store *store, uint32_t shard, uint64_t start)
{
    sf_link *list = bucket(store, shard, start);
    for (sf_link *link = list->next; link != list; link = link->next) {
        sf_window *window = SF_CONTAINER(link, sf_window, bucket_link);
        if (window->shard == shard && window->start == start)
            return window;
    }
    return NULL;
}

/* Room for the samples that reach past a window's nominal end. */
static uint64_t with_headroom(uint64_t bytes)
{
    return bytes + bytes / 8 + 4 * HEADER_BYTES;
}

/* Pieces of nearly the same length get the same room, so each fits where another was. Otherwise
 * warm holes that are a little too small go unused, and nearly twice the memory is touched. */
static uint64_t piece_capacity(const sf_store *store, uint64_t bytes)
{
    uint64_t longest = store->order->longest_piece_bytes;
    return with_headroom(bytes >= longest - longest / 8 ? longest : bytes);
}

static sf_scan_plan whole_shard_rule(const sf_store *store)
{
    if (store->order->settings.mode == SF_ORDER_STORAGE)
        return (sf_scan_plan){.min_bytes = store->storage_window_bytes, .min_samples = 1};
    return (sf_scan_plan){.min_bytes = store->order->window_bytes,
                          .min_samples = SF_WINDOW_SAMPLES};
}

static uint64_t likely_bytes(const sf_store *store, const sf_scan_plan *rule)
{
    return sf_max(rule->min_bytes, rule->min_samples * sf_store_sample_bytes(store));
}

sf_window_shape sf_store_shape(const sf_store *store, const sf_piece *piece, uint64_t offset)
{
    bool cut = store->order->settings.mode == SF_ORDER_PIECES;
    sf_scan_plan scan = cut ? (sf_scan_plan){.end = piece->end} : whole_shard_rule(store);
    scan.shard_bytes = store->order->shard_bytes[piece->shard];
    scan.start = piece->start + offset;
    scan.requirement = store->requirement;

    /* What is read past the end is read twice. A guess too short costs another request instead. */
    uint64_t bytes = cut ? piece->end - piece->start : likely_bytes(store, &scan);
    uint64_t sample = sf_store_sample_bytes(store);
    uint64_t overlap =
        sf_min((cut ? 2 : 1) * sample, bytes / 16) + sf_min(sample / 2, HEADER_BYTES);
    uint64_t left = scan.shard_bytes - scan.start;
    return (sf_window_shape){
        .scan = scan,
        .bytes = sf_min(bytes + overlap, left),
        .capacity = cut ? piece_capacity(store, bytes) : sf_min(with_headroom(bytes), left),
    };
}

uint64_t sf_store_typical_bytes(const sf_store *store)
{
    const sf_order *order = store->order;
    uint64_t piece_bytes = order->total_bytes / order->pieces;
    if (order->settings.mode == SF_ORDER_PIECES)
        return piece_capacity(store, piece_bytes);
    sf_scan_plan rule = whole_shard_rule(store);
    return sf_min(with_headroom(likely_bytes(store, &rule)), piece_bytes);
}

static void free_room(sf_window *window)
{
    if (window->room.bytes)
        sf_arena_release(window->store->arena, window->room.offset, window->room.bytes);
    window->room = (sf_range){0};
    window->filled = 0;
}

static void keep_table(sf_window *window, const sf_scan_result *table)
{
    window->scanned = true;
    window->table = *table;
    window->store->seen_bytes += table->sample_bytes;
    window->store->seen_samples += table->count + table->skipped;
    window->store->seen_skipped += table->skipped;
    if (table->count == 0)
        free_room(window);
}

static void keep_failure(sf_window *window, const sf_failure *failure)
{
    window->failed = window->store->saw_failure = true;
    window->failure = malloc(sizeof *failure);
    if (window->failure)
        *window->failure = *failure;
    sf_link_remove(&window->bucket_link); /* whoever asks next tries anew */
}

static void on_loaded(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    sf_window *window = owner;
    window->load = NULL;
    window->store->loading--;
    if (failure) {
        /* After a failed refill the samples are fetched singly, and fail in their own batch. */
        free_room(window);
        if (!window->scanned)
            keep_failure(window, failure);
    } else {
        window->filled = result->bytes;
        if (!window->scanned)
            keep_table(window, &result->scan);
    }
    window->store->changed(window->store);
}

static bool start_load(sf_window *window, const sf_scan_plan *scan, sf_range room, uint64_t bytes,
                       uint64_t deadline_ms)
{
    sf_store *store = window->store;
    window->room = room;
    window->load = sf_load_start(&(sf_load_plan){
        .source = &store->sources[window->shard],
        .scan = scan,
        .start = window->start,
        .buffer = sf_arena_at(store->arena, room.offset),
        .capacity = sf_min(room.bytes, store->order->shard_bytes[window->shard] - window->start),
        .bytes = sf_min(bytes, room.bytes),
        .hop_bytes = store->hop_bytes,
        .deadline_ms = deadline_ms,
        .done = on_loaded,
        .owner = window,
    });
    if (!window->load) {
        free_room(window);
        return false;
    }
    store->loading++;
    return true;
}

sf_window *sf_store_load(sf_store *store, uint32_t shard, const sf_window_shape *shape,
                         sf_range room, uint64_t deadline_ms)
{
    sf_window *window = malloc(sizeof *window);
    if (!window) {
        free_room(&(sf_window){.store = store, .room = room});
        return NULL;
    }
    *window = (sf_window){.store = store, .shard = shard, .start = shape->scan.start};
    if (!start_load(window, &shape->scan, room, shape->bytes, deadline_ms)) {
        free(window);
        return NULL;
    }
    sf_list_append(&store->orphans, &window->link);
    sf_list_append(bucket(store, shard, window->start), &window->bucket_link);
    store->windows++;
    return window;
}

void sf_window_hold(sf_window *window)
{
    if (window->holders++ == 0) {
        sf_link_remove(&window->link);
        sf_list_append(&window->store->held, &window->link);
    }
}

void sf_window_release(sf_window *window)
{
    if (--window->holders == 0) {
        sf_link_remove(&window->link);
        sf_list_append(&window->store->orphans, &window->link);
    }
}

void sf_window_drop(sf_window *window)
{
    assert(window->holders == 0);
    window->store->windows--;
    window->store->loading -= window->load != NULL;
    sf_load_cancel(window->load);
    free_room(window);
    sf_link_remove(&window->link);
    sf_link_remove(&window->bucket_link);
    free(window->table.spans);
    free(window->failure);
    free(window);
}

void sf_store_drop_orphans(sf_store *store)
{
    for (sf_link *link; (link = sf_list_pop(&store->orphans));)
        sf_window_drop(SF_CONTAINER(link, sf_window, link));
}

void sf_window_evict(sf_window *window)
{
    assert(!window->load);
    free_room(window);
    window->evicted = true;
}

uint64_t sf_window_extent(const sf_window *window)
{
    return window->table.spans[window->table.count - 1].end * SF_TAR_BLOCK;
}

void sf_window_refill(sf_window *window, sf_range room, uint64_t deadline_ms)
{
    window->evicted = false;
    start_load(window, NULL, room, room.bytes, deadline_ms);
}
