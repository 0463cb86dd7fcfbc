#include "runtime/server/dataset/table_cache.h"

static void submit(sf_table_cache *table_cache, void (*run)(sf_job *), void (*done)(sf_job *))
{
    table_cache->job = (sf_job){.run = run, .done = done};
    sf_thread_pool_submit(sf_pool_cpu_thread_pool(table_cache->pool), &table_cache->job);
}

static void decode(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    sf_table_store *store = table_cache->store;
    sf_decoder decoder = sf_decode_checked(table_cache->file, table_cache->file_bytes);
    if (sf_decode_number(&decoder, UINT64_MAX) != SF_TABLE_FORMAT_VERSION ||
        !sf_table_store_decode(store, &decoder) || !sf_table_store_is_complete(store))
        sf_table_store_clear(store);
}

static void on_decoded(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    free(table_cache->file);
    table_cache->file = NULL;
    table_cache->state = sf_table_store_is_complete(table_cache->store) ? SF_TABLE_CACHE_KEPT
                                                                        : SF_TABLE_CACHE_MISSING;
    sf_wake(table_cache->waker);
}

static void take_file(void *owner)
{
    sf_table_cache *table_cache = owner;
    if (table_cache->state != SF_TABLE_CACHE_READING ||
        sf_cache_files_read(&table_cache->files, table_cache->path, &table_cache->file,
                            &table_cache->file_bytes) == SF_PENDING)
        return;
    if (table_cache->file)
        submit(table_cache, decode, on_decoded);
    else
        on_decoded(&table_cache->job);
}

void sf_table_cache_read(sf_table_cache *table_cache, const char *path)
{
    table_cache->path = *path ? strdup(path) : NULL;
    if (!table_cache->path)
        return;
    table_cache->state = SF_TABLE_CACHE_READING;
    table_cache->files = (sf_cache_files){.folder = table_cache->folder,
                                          .threads = sf_pool_disk_thread_pool(table_cache->pool),
                                          .waker = {take_file, table_cache}};
    take_file(table_cache);
}

static void encode(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    sf_encoder encoder = {0};
    sf_encode_number(&encoder, SF_TABLE_FORMAT_VERSION);
    sf_table_store_encode(table_cache->store, &encoder);
    sf_encode_checksum(&encoder);
    if (encoder.failed) {
        free(encoder.data);
        return;
    }
    table_cache->file = encoder.data;
    table_cache->file_bytes = encoder.bytes;
}

static void on_encoded(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    table_cache->state = SF_TABLE_CACHE_KEPT;
    table_cache->store->is_frozen = false;
    sf_cache_files_put(&table_cache->files, table_cache->path, table_cache->file,
                       table_cache->file_bytes, SF_CACHE_LOG);
    table_cache->file = NULL;
}

void sf_table_cache_write(sf_table_cache *table_cache)
{
    table_cache->state = SF_TABLE_CACHE_WRITING;
    table_cache->store->is_frozen = true;
    submit(table_cache, encode, on_encoded);
}

static void stop(sf_table_cache *table_cache, bool keeps_file)
{
    if (!table_cache->path)
        return;
    sf_thread_pool_cancel(sf_pool_cpu_thread_pool(table_cache->pool), &table_cache->job);
    if (!keeps_file) {
        sf_cache_files_remove(&table_cache->files, table_cache->path);
    } else if (table_cache->state == SF_TABLE_CACHE_WRITING) {
        if (!table_cache->file)
            encode(&table_cache->job);
        on_encoded(&table_cache->job);
    }
    sf_cache_files_close(&table_cache->files);
    table_cache->store->is_frozen = false;
    table_cache->state = SF_TABLE_CACHE_UNUSED;
    free(table_cache->file);
    free(table_cache->path);
    table_cache->file = NULL;
    table_cache->path = NULL;
}

void sf_table_cache_discard(sf_table_cache *table_cache)
{
    stop(table_cache, false);
}

void sf_table_cache_close(sf_table_cache *table_cache)
{
    stop(table_cache, true);
}
