#include "io/parquet/footers.h"

#include "io/cache/block_cache.h"
#include "io/cache/cache_files.h"
#include "io/formats/fields.h"
#include "io/formats/values/filter.h"
#include "io/parquet/buffers.h"
#include "io/parquet/footer_read.h"
#include "io/shard/hold.h"
#include "io/shard/layer.h"
#include "io/shard/stored_reader.h"

#include <inttypes.h>
#include <limits.h>

#define FIRST_GUESS_BYTES (4 * SF_KIB)
#define MAX_GUESS_BYTES (16 * SF_MIB)

enum {
    MAX_READS = 32,
    /* So many footers stay whatever their size, so that none goes before its asker is back. */
    MIN_KEPT_FOOTERS = 2 * MAX_READS,
};

typedef struct {
    sf_link link; /* in `droppable`, by last use, while it has a file and no holder */
    sf_footers *footers;
    sf_footer_read *read;
    sf_parquet_file *file;
    sf_parquet_indexes indexes;
    sf_failure *failure;
    uint32_t holders;
    bool is_skipped, lacks_field;
    const char *absent_field; /* a selected one that the file has no column for, or NULL */
} entry;

typedef struct {
    sf_link link;
    entry *file_entry; /* held */
    sf_parquet_need need;
    sf_request request;
    uint8_t data[];
} index_read;

struct sf_footers {
    sf_footers_plan plan;
    uint64_t cache_key;
    uint64_t likely_bytes; /* of the next footer */
    uint64_t kept_bytes;
    uint32_t kept_count, reads;
    sf_link droppable, index_reads, waiters;
    bool is_out_of_memory; /* A failure could not be kept, so every call fails. */
    entry entries[];
};

static uint64_t hash_name(uint64_t hash, const char *name)
{
    return sf_hash_bytes(hash, name, strlen(name) + 1);
}

static uint64_t cache_key_of(const sf_footers_plan *plan)
{
    const sf_parquet_selection *selection = &plan->selection;
    uint64_t key =
        sf_hash_number(sf_hash_number(SF_HASH_START, plan->content_key), selection->field_count);
    for (uint32_t i = 0; i < selection->field_count; i++)
        key = hash_name(key, selection->fields[i]);
    for (uint32_t i = 0; selection->filter && i < sf_filter_path_count(selection->filter); i++)
        key = hash_name(key, sf_filter_path(selection->filter, i));
    if (sf_filter_buckets(selection->filter))
        key = hash_name(key, sf_filter_buckets(selection->filter)->name);
    return key;
}

sf_footers *sf_footers_open(const sf_footers_plan *plan)
{
    sf_footers *footers = calloc(1, sizeof *footers + plan->count * sizeof(entry));
    if (!footers)
        return NULL;
    footers->plan = *plan;
    footers->cache_key = cache_key_of(plan);
    footers->likely_bytes = FIRST_GUESS_BYTES;
    sf_list_init(&footers->droppable);
    sf_list_init(&footers->index_reads);
    sf_list_init(&footers->waiters);
    sf_heap_buffers_join();
    return footers;
}

const sf_footers_plan *sf_footers_plan_of(const sf_footers *footers)
{
    return &footers->plan;
}

static uint32_t number_of(const entry *own)
{
    return (uint32_t)(own - own->footers->entries);
}

static sf_shard *shard_of(const entry *own)
{
    return &own->footers->plan.shards[number_of(own)];
}

static void drop(entry *own)
{
    own->footers->kept_bytes -= sf_parquet_file_memory_bytes(own->file) + own->indexes.memory_bytes;
    own->footers->kept_count--;
    sf_link_remove(&own->link);
    sf_parquet_indexes_free(&own->indexes);
    sf_parquet_file_free(own->file);
    own->file = NULL;
}

static void end_index_read(index_read *read)
{
    sf_footers *footers = read->file_entry->footers;
    sf_request_cancel(&read->request);
    sf_link_remove(&read->link);
    sf_shard_release(read->request.shard);
    sf_footers_release(footers, number_of(read->file_entry));
    footers->reads--;
    free(read);
}

void sf_footers_close(sf_footers *footers)
{
    if (!footers)
        return;
    SF_LIST_EACH(index_read, read, &footers->index_reads)
        end_index_read(read);
    for (entry *own = footers->entries; own < footers->entries + footers->plan.count; own++) {
        sf_footer_read_cancel(own->read);
        if (own->file)
            drop(own);
        free(own->failure);
    }
    free(footers);
    sf_heap_buffers_leave();
}

static void mark_used(entry *own)
{
    sf_link_remove(&own->link);
    if (own->holders == 0)
        sf_list_append(&own->footers->droppable, &own->link);
}

void sf_footers_hold(sf_footers *footers, uint32_t shard)
{
    footers->entries[shard].holders++;
    mark_used(&footers->entries[shard]);
}

void sf_footers_release(sf_footers *footers, uint32_t shard)
{
    footers->entries[shard].holders--;
    mark_used(&footers->entries[shard]);
}

void sf_footers_await(sf_footers *footers, sf_footer_waiter *waiter)
{
    sf_list_append(&footers->waiters, &waiter->link);
}

/* A waiter may wait again or cancel others, so those of this turn get a list of their own. */
static void wake_all(sf_footers *footers)
{
    sf_link due;
    sf_list_init(&due);
    for (sf_link *link; (link = sf_list_pop(&footers->waiters));)
        sf_list_append(&due, link);
    sf_wake(footers->plan.waker);
    for (sf_link *link; (link = sf_list_pop(&due));)
        sf_wake(SF_CONTAINER(link, sf_footer_waiter, link)->waker);
}

/* Returns whether the failure is damage that is skipped. Any other is kept for those who ask. */
static bool skip_or_keep(entry *own, const sf_failure *failure)
{
    sf_shard *shard = shard_of(own);
    if (failure->error_class == SF_CLASS_DAMAGE && shard->tenant->damages) {
        sf_shard_note_damage(shard, failure);
        return true;
    }
    if (!own->failure && (own->failure = malloc(sizeof *failure)))
        *own->failure = *failure;
    own->footers->is_out_of_memory |= !own->failure;
    return false;
}

static bool lacks_field(const sf_parquet_file *file, const char *requirement)
{
    uint64_t met = 0;
    const char *name = file->names;
    for (uint32_t i = 0; i < file->name_count; i++, name += strlen(name) + 1)
        met |= sf_requirement_met(requirement, name, strlen(name));
    return met != sf_requirement_parts(requirement);
}

bool sf_footers_lack_field(const sf_footers *footers, uint32_t shard)
{
    return footers->entries[shard].lacks_field;
}

static void keep(entry *own, const sf_footer_result *result)
{
    sf_footers *footers = own->footers;
    /* The footers of a dataset are mostly alike, so the next one will take a single request. */
    if (result->footer_bytes)
        footers->likely_bytes =
            sf_min(result->footer_bytes + result->footer_bytes / 64, MAX_GUESS_BYTES);
    while (footers->kept_bytes > footers->plan.max_bytes &&
           footers->kept_count >= MIN_KEPT_FOOTERS && !sf_list_empty(&footers->droppable))
        drop(SF_CONTAINER(footers->droppable.next, entry, link));
    own->file = result->file;
    own->lacks_field = lacks_field(own->file, footers->plan.requirement);
    const sf_parquet_selection *selection = &footers->plan.selection;
    own->absent_field = sf_row_field_absent(selection->fields, selection->field_count,
                                            own->file->names, own->file->name_count);
    footers->kept_bytes += sf_parquet_file_memory_bytes(own->file);
    footers->kept_count++;
    mark_used(own);
}

static void on_footer(void *owner, const sf_footer_result *result, const sf_failure *failure)
{
    entry *own = owner;
    own->read = NULL;
    own->footers->reads--;
    if (failure)
        own->is_skipped = skip_or_keep(own, failure);
    else
        keep(own, result);
    wake_all(own->footers);
}

/* The name is a hash, so no URL or credential is stored. A local file is its own cache, and without
 * a version a rewritten file of the same size would pass for the old one. */
static void write_cache_path(const sf_footers *footers, const sf_shard *shard, char path[PATH_MAX])
{
    uint64_t key = hash_name(footers->cache_key, shard->location);
    key = sf_hash_number(sf_hash_number(key, shard->bytes), sf_shard_cache_version(shard));
    if (!*footers->plan.cache_folder || !shard->version || sf_url_is_file(shard->location) ||
        snprintf(path, PATH_MAX, "%s/%016" PRIx64 ".footer", footers->plan.cache_folder, key) >=
            PATH_MAX)
        *path = 0;
}

void sf_footers_distrust(const sf_footers *footers, uint32_t shard)
{
    char path[PATH_MAX];
    write_cache_path(footers, &footers->plan.shards[shard], path);
    sf_cache_files cache = {.folder = footers->plan.cache_folder,
                            .threads =
                                sf_pool_disk_thread_pool(footers->plan.shards->tenant->pool)};
    sf_cache_files_remove(&cache, path);
    sf_cache_files_close(&cache);
}

static int start_read(sf_footers *footers, entry *own, sf_failure *failure)
{
    own->footers = footers;
    char path[PATH_MAX];
    write_cache_path(footers, shard_of(own), path);
    own->read = sf_footer_read_start(&(sf_footer_read_plan){
        .shard = shard_of(own),
        .selection = &footers->plan.selection,
        .likely_bytes = footers->likely_bytes,
        .cache_folder = footers->plan.cache_folder,
        .cache_path = path,
        .done = on_footer,
        .owner = own,
    });
    footers->reads += own->read != NULL;
    return own->read ? SF_PENDING : sf_fail_memory(failure);
}

int sf_footers_get(sf_footers *footers, uint32_t shard, const sf_parquet_file **file,
                   sf_failure *failure)
{
    entry *own = &footers->entries[shard];
    *file = own->file;
    if (footers->is_out_of_memory)
        return sf_fail_memory(failure);
    if (own->failure) {
        *failure = *own->failure;
        return failure->cause < 0 ? failure->cause : SF_CAUSE_SYSTEM;
    }
    if (own->file)
        mark_used(own);
    if (own->file || own->is_skipped)
        return 0;
    return own->read || footers->reads >= MAX_READS ? SF_PENDING
                                                    : start_read(footers, own, failure);
}

static void on_index(sf_request *request, const sf_failure *cause)
{
    index_read *read = request->owner;
    entry *own = read->file_entry;
    sf_footers *footers = own->footers;
    footers->kept_bytes -= own->indexes.memory_bytes;
    sf_failure failure;
    if (cause) {
        skip_or_keep(own, cause);
    } else if (sf_parquet_indexes_add(&own->indexes, own->file, &read->need,
                                      read->data + (read->need.range.offset - request->offset),
                                      &failure) < 0) {
        sf_failure_prefix(&failure, "%s", sf_url_redact(request->shard->location).text);
        sf_footers_distrust(footers, number_of(own));
        if (skip_or_keep(own, &failure))
            footers->is_out_of_memory |=
                !sf_parquet_indexes_skip(&own->indexes, own->file, &read->need);
    }
    footers->kept_bytes += own->indexes.memory_bytes;
    end_index_read(read);
    wake_all(footers);
}

static int fetch_index(entry *own, const sf_parquet_need *need, sf_failure *failure)
{
    sf_footers *footers = own->footers;
    SF_LIST_EACH(index_read, read, &footers->index_reads) {
        if (read->file_entry == own && read->need.group == need->group)
            return SF_PENDING;
    }
    if (footers->reads >= MAX_READS)
        return SF_PENDING;
    sf_shard *shard = shard_of(own);
    sf_range range = sf_block_cache_widen(need->range, shard->bytes);
    index_read *read = malloc(sizeof *read + range.bytes);
    if (!read)
        return sf_fail_memory(failure);
    *read = (index_read){.file_entry = own, .need = *need};
    read->request = (sf_request){.shard = shard,
                                 .offset = range.offset,
                                 .bytes = range.bytes,
                                 .buffer = read->data,
                                 .deadline_ms = sf_now_ms(),
                                 .owner = read,
                                 .done = on_index};
    sf_list_append(&footers->index_reads, &read->link);
    footers->reads++;
    sf_footers_hold(footers, number_of(own));
    sf_shard_hold(shard);
    sf_stored_read(&read->request);
    return SF_PENDING;
}

int sf_footers_window(sf_footers *footers, const sf_scan_plan *plan, sf_row_window *window,
                      sf_failure *failure)
{
    entry *own = &footers->entries[plan->shard];
    uint64_t file_bytes = footers->plan.shards[plan->shard].bytes;
    const sf_parquet_file *file;
    int rc = sf_footers_get(footers, plan->shard, &file, failure);
    if (rc != 0)
        return rc;
    sf_parquet_window found = {.next_start = file_bytes};
    sf_parquet_need need;
    if (file && plan->end)
        rc = sf_parquet_window_between(file, &own->indexes, plan->start, plan->end, &found, &need);
    else if (file)
        rc = sf_parquet_window_from(file, &own->indexes, plan->start, plan->min_bytes, &found,
                                    &need);
    if (rc != 0)
        return fetch_index(own, &need, failure);
    uint64_t end = plan->end ? plan->end : found.next_start;
    *window = (sf_row_window){
        .first_row = found.first_row,
        .rows = found.rows,
        .lacks_field = own->lacks_field,
        .absent_field = own->absent_field,
        .table = {.unit_bytes = SF_VALUE_ALIGNMENT,
                  .sample_bytes = found.rows ? end - plan->start : 0,
                  .next_start = end,
                  .piece_goes_on = !plan->end && end < file_bytes,
                  .starts_damaged = !file && plan->start == 0},
    };
    if (found.rows > UINT32_MAX)
        return sf_fail(failure, SF_CAUSE_DATA, "%s: a window has more than 2^32 rows",
                       sf_url_redact(shard_of(own)->location).text);
    return 0;
}

int sf_footers_run_of(sf_footers *footers, uint32_t shard, uint64_t row, uint64_t *position,
                      sf_failure *failure)
{
    entry *own = &footers->entries[shard];
    const sf_parquet_file *file;
    int rc = sf_footers_get(footers, shard, &file, failure);
    if (rc != 0)
        return rc;
    sf_parquet_window run;
    sf_parquet_need need;
    rc = sf_parquet_run_of(file, &own->indexes, row, &run, position, &need);
    return rc == 0 ? 0 : fetch_index(own, &need, failure);
}

int sf_footers_slices(sf_footers *footers, uint32_t shard, const sf_row_window *window,
                      sf_parquet_slices *slices, sf_failure *failure)
{
    entry *own = &footers->entries[shard];
    const sf_parquet_file *file;
    int rc = sf_footers_get(footers, shard, &file, failure);
    if (rc != 0)
        return rc;
    sf_parquet_need need;
    rc = sf_parquet_slices_plan(file, &own->indexes, window->first_row, window->rows, slices, &need,
                                failure);
    return rc == SF_PARQUET_NEED_INDEX ? fetch_index(own, &need, failure) : rc;
}
