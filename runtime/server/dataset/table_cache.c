#include "runtime/server/dataset/table_cache.h"

#include "io/base/log.h"
#include "runtime/server/dataset/metadata_cache.h"

static void read_file(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    sf_table_store *store = table_cache->store;
    size_t bytes = 0;
    uint8_t *file = sf_fs_read_own(table_cache->path, SIZE_MAX, &bytes);
    sf_decoder decoder = sf_decode_checked(file, file ? bytes : 0);
    if (sf_decode_number(&decoder, UINT64_MAX) != SF_TABLE_FORMAT_VERSION ||
        !sf_table_store_decode(store, &decoder) || !sf_table_store_is_complete(store))
        sf_table_store_clear(store);
    free(file);
}

static void on_read(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    table_cache->state = sf_table_store_is_complete(table_cache->store) ? SF_TABLE_CACHE_KEPT
                                                                        : SF_TABLE_CACHE_MISSING;
    sf_wake(table_cache->waker);
}

void sf_table_cache_read(sf_table_cache *table_cache, const char *path)
{
    table_cache->path = *path ? strdup(path) : NULL;
    if (!table_cache->path)
        return;
    table_cache->state = SF_TABLE_CACHE_READING;
    table_cache->job = (sf_job){.run = read_file, .done = on_read};
    sf_thread_pool_submit(table_cache->thread_pool, &table_cache->job);
}

static bool write_encoded(FILE *stream, const void *content)
{
    const sf_encoder *encoder = content;
    return fwrite(encoder->data, encoder->bytes, 1, stream) == 1;
}

static void write_file(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    sf_encoder encoder = {0};
    sf_encode_number(&encoder, SF_TABLE_FORMAT_VERSION);
    sf_table_store_encode(table_cache->store, &encoder);
    sf_encode_checksum(&encoder);
    if (!encoder.failed)
        sf_cache_file_store(table_cache->folder, table_cache->path, write_encoded, &encoder,
                            &table_cache->write_failure);
    free(encoder.data);
    table_cache->has_written = true;
}

static void on_written(sf_job *job)
{
    sf_table_cache *table_cache = SF_CONTAINER(job, sf_table_cache, job);
    table_cache->state = SF_TABLE_CACHE_KEPT;
    table_cache->store->is_frozen = false;
    /* The user has not asked for this file, so its lack is worth no warning. */
    if (table_cache->write_failure.cause)
        sf_log("a pass's tables are not kept: %s", table_cache->write_failure.text);
}

void sf_table_cache_write(sf_table_cache *table_cache)
{
    table_cache->state = SF_TABLE_CACHE_WRITING;
    table_cache->store->is_frozen = true;
    table_cache->job = (sf_job){.run = write_file, .done = on_written};
    sf_thread_pool_submit(table_cache->thread_pool, &table_cache->job);
}

static void stop(sf_table_cache *table_cache, bool keeps_file)
{
    if (!table_cache->path)
        return;
    sf_thread_pool_cancel(table_cache->thread_pool, &table_cache->job);
    if (!keeps_file)
        unlink(table_cache->path);
    else if (table_cache->state == SF_TABLE_CACHE_WRITING && !table_cache->has_written)
        write_file(&table_cache->job);
    table_cache->store->is_frozen = false;
    table_cache->state = SF_TABLE_CACHE_UNUSED;
    free(table_cache->path);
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
