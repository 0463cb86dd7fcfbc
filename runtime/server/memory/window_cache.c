#include "runtime/server/memory/window_cache.h"

#include "sampler/permutation.h"

#include <assert.h>
#include <stdlib.h>

/* The failure of a window for whose own failure there was no memory. */
static const sf_failure out_of_memory = {.cause = SF_CAUSE_SYSTEM, .text = "out of memory"};

void sf_window_cache_init(sf_window_cache *window_cache)
{
    sf_list_init(&window_cache->kept.by_age);
    sf_list_init(&window_cache->held);
    sf_list_init(&window_cache->unreferenced);
    for (size_t i = 0; i < SF_WINDOW_CACHE_BUCKETS; i++)
        sf_list_init(&window_cache->buckets[i]);
}

static sf_link *bucket(sf_window_cache *window_cache, const sf_mix_source *source, uint32_t shard,
                       uint64_t start)
{
    uint64_t key = sf_key_fold(sf_key_fold(source->number, shard), start);
    return &window_cache->buckets[key % SF_WINDOW_CACHE_BUCKETS];
}

sf_window *sf_window_cache_find(sf_window_cache *window_cache, const sf_mix_source *source,
                                const sf_piece *piece, uint64_t offset)
{
    uint64_t start = piece->start + offset;
    sf_link *list = bucket(window_cache, source, piece->shard, start);
    for (sf_link *link = list->next; link != list; link = link->next) {
        sf_window *window = SF_CONTAINER(link, sf_window, bucket_link);
        if (window->source == source && window->piece.shard == piece->shard &&
            window->start == start)
            return window;
    }
    return NULL;
}

static sf_shard *shard_of(const sf_window *window)
{
    return &window->source->dataset->shard_files[window->piece.shard];
}

static uint64_t extent_of(const sf_window *window)
{
    const sf_scan_result *table = &window->table;
    sf_range last = sf_scan_range(table, table->count - 1, 0);
    return last.offset + last.bytes +
           (table->is_followed ? sf_shard_format(shard_of(window))->next_header_bytes : 0);
}

bool sf_window_is_followed(const sf_window *window, uint64_t slot)
{
    const sf_scan_result *table = &window->table;
    if (!sf_window_is_looked_up(window) || !sf_piece_counts_index(&window->source->counts) ||
        shard_of(window)->decoded_bytes)
        return false;
    return slot + 1 < table->count ? table->spans[slot + 1].first == table->spans[slot].end
                                   : table->is_followed;
}

static void free_room(sf_window *window, sf_window_bytes_state next_state)
{
    if (window->room.bytes)
        sf_arena_release(window->window_cache->arena, window->room.offset, window->room.bytes);
    window->room = (sf_range){0};
    window->filled = 0;
    window->bytes_state = next_state;
}

static void keep_failure(sf_window *window, const sf_failure *failure)
{
    sf_failure *copy = malloc(sizeof *copy);
    if (copy)
        *copy = *failure;
    window->failure = copy ? copy : &out_of_memory;
    window->table_state = SF_WINDOW_FAILED;
    window->window_cache->retire_stream = true;
    sf_link_remove(&window->bucket_link); /* so that the next consumer scans it again */
}

/* Where the shard's size was a guess, the room may be far too large or too small. */
static void fit_room(sf_window *window)
{
    if (window->bytes_state != SF_BYTES_RESIDENT)
        return;
    uint64_t needed = extent_of(window);
    if (window->spool && needed > window->filled + window->filled / 4) {
        sf_window_evict(window);
    } else if ((shard_of(window)->decoded_bytes || sf_window_is_parquet(window)) &&
               needed < window->room.bytes / 4 * 3) {
        window->room.bytes = sf_arena_shrink(window->window_cache->arena, window->room.offset,
                                             window->room.bytes, needed);
        window->filled = sf_min(window->filled, window->room.bytes);
    }
}

static int keep_scan(sf_window *window, const sf_load_result *result, sf_failure *failure)
{
    sf_mix_source *source = window->source;
    window->spool = result->spool;
    const sf_scan_result *known = window->table_state == SF_WINDOW_COUNTED ? &window->table : NULL;
    int rc = sf_mix_source_add_scan(source, &window->piece, window->start - window->piece.start,
                                    known, result, failure);
    if (rc < 0) {
        free(result->scan.spans);
        return rc;
    }
    if (!known)
        sf_mix_source_record_scan(source, &result->scan);
    window->table_state = SF_WINDOW_SCANNED;
    /* A load of Parquet does not know a subset's ids, or why it has left a row out. */
    if (known && sf_window_is_parquet(window)) {
        window->table.spans = result->scan.spans;
        window->table.unit_bytes = result->scan.unit_bytes;
    } else {
        window->table = result->scan;
    }
    if (window->table.count == 0)
        free_room(window, SF_BYTES_BYPASSED);
    fit_room(window);
    return 0;
}

static int check_samples(sf_window *window, sf_failure *failure)
{
    const uint8_t *data = sf_arena_at(window->window_cache->arena, window->room.offset);
    sf_piece_counts *counts = &window->source->counts;
    for (uint32_t i = 0; i < window->table.count; i++) {
        sf_range range = sf_scan_range(&window->table, i, 0);
        const sf_view sample = {data + range.offset, window->origin + range.offset, range.bytes};
        int rc =
            range.offset + range.bytes > window->filled
                ? sf_piece_counts_fail_stale(counts, window->piece.shard, sample.offset, failure)
                : sf_piece_counts_check_sample(counts, window->piece.shard, sample, failure);
        if (rc < 0)
            return rc;
    }
    window->table_state = SF_WINDOW_SCANNED;
    return 0;
}

static void on_loaded(void *owner, const sf_load_result *result, const sf_failure *cause)
{
    sf_window *window = owner;
    sf_window_cache *window_cache = window->window_cache;
    bool is_scan =
        window->table_state == SF_WINDOW_SCANNING || window->table_state == SF_WINDOW_COUNTED;
    window->load = NULL;
    window->row_load = NULL;
    window_cache->loading--;
    sf_failure failure;
    int rc = 0;
    if (!cause) {
        window->filled = result->bytes;
        window->bytes_state = window->room.bytes ? SF_BYTES_RESIDENT : SF_BYTES_BYPASSED;
        if (is_scan)
            rc = keep_scan(window, result, &failure);
        else if (sf_window_needs_check(window))
            rc = check_samples(window, &failure);
    }
    /* After a failed refill the samples are fetched singly, and fail in their own batch. */
    if (cause || rc < 0)
        free_room(window, SF_BYTES_BYPASSED);
    if (rc < 0 || (cause && is_scan))
        keep_failure(window, cause ? cause : &failure);
    else if (!cause && window_cache->observer.loaded)
        window_cache->observer.loaded(window_cache->observer.owner, window, is_scan);
    sf_wake(window_cache->waker);
}

static sf_load *start_byte_load(sf_window *window, const sf_scan_plan *scan, uint64_t bytes,
                                uint64_t deadline_ms)
{
    return sf_load_start(&(sf_load_plan){
        .shard = shard_of(window),
        .scan = scan,
        .start = window->origin,
        .buffer = sf_arena_at(window->window_cache->arena, window->room.offset),
        .capacity = window->room.bytes,
        .bytes = sf_min(bytes, window->room.bytes),
        .part_bytes = sf_mix_source_request_bytes(window->source),
        .hop_bytes = window->window_cache->hop_bytes,
        .keeps_bytes = true,
        .ends_shard = !scan && sf_window_is_looked_up(window) && !window->table.piece_goes_on,
        .spool = window->spool,
        .deadline_ms = deadline_ms,
        .done = on_loaded,
        .owner = window,
    });
}

static sf_row_load *start_row_load(sf_window *window, const sf_scan_plan *scan, uint64_t bytes,
                                   uint64_t deadline_ms)
{
    const sf_mix_source *source = window->source;
    return sf_row_load_start(&(sf_row_load_plan){
        .footers = source->dataset->parquet.footers,
        .window = sf_window_shape_of(window).scan,
        .request = sf_parquet_windows_request(&source->parquet, window->piece.shard),
        .buffer = sf_arena_at(window->window_cache->arena, window->room.offset),
        .capacity = window->room.bytes,
        .deadline_ms = deadline_ms,
        .spool = window->spool,
        .reloaded_bytes = scan ? 0 : bytes,
        .done = on_loaded,
        .owner = window,
    });
}

static bool start_load(sf_window *window, const sf_scan_plan *scan, sf_range room, uint64_t bytes,
                       uint64_t deadline_ms)
{
    window->room = room;
    window->load_started_ms = sf_now_ms();
    if (sf_window_is_parquet(window))
        window->row_load = start_row_load(window, scan, bytes, deadline_ms);
    else
        window->load = start_byte_load(window, scan, bytes, deadline_ms);
    if (!window->load && !window->row_load) {
        free_room(window, SF_BYTES_BYPASSED);
        return false;
    }
    window->bytes_state = SF_BYTES_LOADING;
    window->window_cache->loading++;
    return true;
}

static sf_window *new_window(sf_window_cache *window_cache, sf_mix_source *source,
                             const sf_piece *piece, uint64_t offset)
{
    sf_window *window = malloc(sizeof *window);
    if (!window)
        return NULL;
    uint64_t start = piece->start + offset;
    *window = (sf_window){.window_cache = window_cache,
                          .source = source,
                          .piece = *piece,
                          .start = start,
                          .origin = start,
                          .peer_lacks_spans = sf_mix_source_is_parquet(source)};
    sf_list_init(&window->queued);
    sf_list_append(&window_cache->unreferenced, &window->link);
    sf_list_append(bucket(window_cache, source, piece->shard, start), &window->bucket_link);
    window_cache->windows++;
    sf_shard_hold(shard_of(window));
    return window;
}

sf_window *sf_window_cache_scan(sf_window_cache *window_cache, sf_mix_source *source,
                                const sf_piece *piece, uint64_t offset, sf_range room,
                                uint64_t deadline_ms)
{
    sf_window *window = new_window(window_cache, source, piece, offset);
    if (!window) {
        if (room.bytes)
            sf_arena_release(window_cache->arena, room.offset, room.bytes);
        return NULL;
    }
    sf_window_shape shape = sf_mix_source_shape(source, piece, offset);
    if (start_load(window, &shape.scan, room, shape.bytes, deadline_ms))
        return window;
    sf_window_drop(window);
    return NULL;
}

int sf_window_cache_look_up(sf_window_cache *window_cache, sf_mix_source *source,
                            const sf_piece *piece, uint64_t offset, sf_window **out,
                            sf_failure *failure)
{
    sf_scan_result table;
    int rc = sf_mix_source_look_up(source, piece, offset, &table, NULL, failure);
    if (rc != 0)
        return rc;
    sf_window *window = new_window(window_cache, source, piece, offset);
    if (!window)
        return sf_fail_memory(failure);
    if (!sf_piece_counts_index(&source->counts) && table.sample_bytes > 0)
        sf_mix_source_record_scan(source, &table);
    window->table = table;
    window->table_state = SF_WINDOW_COUNTED;
    window->bytes_state = table.count > 0 ? SF_BYTES_UNFETCHED : SF_BYTES_BYPASSED;
    *out = window;
    return 0;
}

int sf_window_tabulate(sf_window *window, sf_failure *failure)
{
    if (window->table_state == SF_WINDOW_FAILED) {
        *failure = *window->failure;
        return failure->cause;
    }
    if (window->table_state != SF_WINDOW_COUNTED || window->table.count == 0)
        return 0;
    if (window->bytes_state == SF_BYTES_LOADING)
        return SF_PENDING;
    sf_scan_result table;
    int rc =
        sf_mix_source_look_up(window->source, &window->piece, window->start - window->piece.start,
                              &table, &window->origin, failure);
    if (rc != 0)
        return rc;
    window->table = table;
    window->table_state = SF_WINDOW_LOCATED;
    return 0;
}

void sf_window_rescan(sf_window *window, sf_range room, uint64_t deadline_ms)
{
    assert(window->table_state == SF_WINDOW_COUNTED && window->bytes_state != SF_BYTES_LOADING);
    sf_window_shape shape = sf_window_shape_of(window);
    window->origin = window->start;
    if (start_load(window, &shape.scan, room, shape.bytes, deadline_ms))
        return;
    keep_failure(window, &out_of_memory);
    sf_wake(window->window_cache->waker);
}

const uint8_t *sf_window_buckets(sf_window *window)
{
    const sf_piece_counts *counts = &window->source->counts;
    sf_table_record record;
    if (!window->buckets &&
        sf_table_store_find(&counts->store,
                            sf_piece_counts_id(counts, &window->piece, window->start), &record) &&
        record.buckets && record.count == window->table.count &&
        (window->buckets = malloc(record.count)))
        memcpy(window->buckets, record.buckets, record.count);
    return window->buckets;
}

sf_kept_sample *sf_window_keep_sample(sf_window *window, uint32_t slot)
{
    bool is_resident = window->bytes_state == SF_BYTES_RESIDENT;
    if (!window->kept && is_resident)
        window->kept = (sf_kept_sample **)calloc(window->table.count, sizeof *window->kept);
    if (!window->kept)
        return NULL;
    sf_range range = is_resident ? sf_scan_range(&window->table, slot, 0) : (sf_range){0};
    bool is_here = is_resident && range.offset + range.bytes <= window->filled;
    const uint8_t *data =
        sf_arena_at(window->window_cache->arena, window->room.offset + range.offset);
    return sf_kept_samples_add(&window->window_cache->kept, &window->kept[slot],
                               is_here ? data : NULL, window->origin + range.offset, range.bytes);
}

void sf_window_hold(sf_window *window)
{
    if (window->holders++ == 0) {
        sf_link_remove(&window->link);
        sf_list_append(&window->window_cache->held, &window->link);
    }
}

void sf_window_release(sf_window *window)
{
    if (--window->holders == 0) {
        sf_link_remove(&window->link);
        sf_list_append(&window->window_cache->unreferenced, &window->link);
    }
}

void sf_window_drop(sf_window *window)
{
    assert(window->holders == 0);
    window->window_cache->windows--;
    window->window_cache->loading -= window->bytes_state == SF_BYTES_LOADING;
    sf_load_cancel(window->load);
    sf_row_load_cancel(window->row_load);
    sf_spool_disown(&window->spool);
    sf_shard_release(shard_of(window));
    free_room(window, SF_BYTES_BYPASSED);
    sf_link_remove(&window->link);
    sf_link_remove(&window->bucket_link);
    free(window->table.spans);
    free(window->bands);
    free(window->buckets);
    for (uint32_t slot = 0; window->kept && slot < window->table.count; slot++) {
        if (window->kept[slot])
            window->kept[slot]->own = NULL;
    }
    free((void *)window->kept);
    if (window->failure != &out_of_memory)
        free((void *)window->failure);
    free(window);
}

void sf_window_cache_drop_unreferenced(sf_window_cache *window_cache)
{
    for (sf_link *link; (link = sf_list_pop(&window_cache->unreferenced));)
        sf_window_drop(SF_CONTAINER(link, sf_window, link));
}

bool sf_window_needs_spool(const sf_window *window)
{
    return !window->spool && (sf_window_is_parquet(window) || !sf_shard_is_plain(shard_of(window)));
}

sf_spool *sf_window_spool(sf_window *window)
{
    sf_shard *shard = shard_of(window);
    if (sf_window_needs_spool(window) && !sf_window_is_parquet(window)) {
        /* The last window's spool goes on to the shard's end, where the checksum is. */
        uint64_t goal =
            window->table.piece_goes_on ? window->origin + extent_of(window) : SF_UNSIZED;
        window->spool = sf_shard_spool_decoded(shard, window->origin, goal);
        if (window->spool)
            sf_spool_seed(window->spool,
                          sf_arena_at(window->window_cache->arena, window->room.offset),
                          window->filled);
    }
    return window->spool;
}

/* If this fails, so do the reads of the window's samples. */
static void spool_records(sf_window *window)
{
    sf_failure ignored;
    window->spool = sf_spool_open_written(shard_of(window), window->origin);
    if (window->spool)
        sf_spool_write(window->spool, sf_arena_at(window->window_cache->arena, window->room.offset),
                       window->filled, &ignored);
}

void sf_window_evict(sf_window *window)
{
    assert(window->bytes_state == SF_BYTES_RESIDENT);
    if (!window->spool && sf_window_is_parquet(window))
        spool_records(window);
    sf_window_spool(window);
    free_room(window, SF_BYTES_EVICTED);
}

void sf_window_unload(sf_window *window)
{
    if (window->bytes_state != SF_BYTES_RESIDENT || window->window_cache->keeps_spent)
        return;
    if (sf_window_allows_single_samples(window)) {
        free_room(window, SF_BYTES_UNFETCHED);
    } else if (sf_window_is_parquet(window) && !window->source->dataset->tenant.damages) {
        free_room(window, SF_BYTES_UNFETCHED);
        sf_spool_disown(&window->spool);
        free(window->table.spans);
        window->table.spans = NULL;
        window->table_state = SF_WINDOW_COUNTED;
    }
}

uint64_t sf_window_room_bytes(const sf_window *window)
{
    /* Prefer the usual size, since such a room fits into the warm pages that another has left. */
    uint64_t usual = sf_window_shape_of(window).capacity;
    uint64_t extent = extent_of(window);
    return extent <= usual && extent > usual / 2 ? usual : extent;
}

void sf_window_refill(sf_window *window, sf_range room, uint64_t deadline_ms)
{
    assert(sf_window_can_refill(window));
    start_load(window, NULL, room, extent_of(window), deadline_ms);
}
