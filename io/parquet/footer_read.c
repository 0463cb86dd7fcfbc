#include "io/parquet/footer_read.h"

#include "io/cache/block_cache.h"
#include "io/cache/cache_files.h"
#include "io/parquet/buffers.h"
#include "io/shard/reader.h"
#include "io/shard/stored_reader.h"

struct sf_footer_read {
    sf_footer_read_plan plan;
    sf_request request;
    sf_job job;
    sf_cache_files cache;
    uint8_t *encoded; /* the result, on its way from the cache or into it */
    size_t encoded_bytes;
    sf_heap_buffer tail;
    uint64_t tail_bytes; /* the file's last bytes, which `tail` holds */
    uint64_t file_bytes; /* a copy for the job, since the pool writes to the shard */
    sf_footer_result result;
    sf_failure failure;
    char cache_path[];
};

static sf_thread_pool *cpu_pool_of(const sf_footer_read *read)
{
    return sf_pool_cpu_thread_pool(read->plan.shard->tenant->pool);
}

void sf_footer_read_cancel(sf_footer_read *read)
{
    if (!read)
        return;
    sf_request_cancel(&read->request);
    sf_thread_pool_cancel(cpu_pool_of(read), &read->job);
    sf_cache_files_close(&read->cache);
    free(read->encoded);
    sf_heap_buffer_release(&read->tail);
    sf_parquet_file_free(read->result.file);
    sf_shard_release(read->plan.shard);
    free(read);
}

static void finish(sf_footer_read *read, const sf_failure *cause)
{
    sf_footer_read_plan plan = read->plan;
    sf_footer_result result = read->result;
    sf_failure failure = cause ? *cause : (sf_failure){0};
    read->result.file = NULL;
    sf_footer_read_cancel(read);
    plan.done(plan.owner, cause ? NULL : &result, cause ? &failure : NULL);
}

static void submit(sf_footer_read *read, void (*run)(sf_job *), void (*done)(sf_job *))
{
    read->job = (sf_job){.run = run, .done = done};
    sf_thread_pool_submit(cpu_pool_of(read), &read->job);
}

static void parse(sf_job *job)
{
    sf_footer_read *read = SF_CONTAINER(job, sf_footer_read, job);
    uint64_t bytes = read->result.footer_bytes;
    const uint8_t *footer = read->tail.data + read->tail_bytes - SF_PARQUET_TAIL_BYTES - bytes;
    if (sf_parquet_file_parse(footer, bytes, read->file_bytes, read->plan.selection,
                              &read->result.file, &read->failure) == 0 &&
        *read->cache_path)
        read->encoded = sf_parquet_file_encode(read->result.file, &read->encoded_bytes);
}

/* Waiting for the cache keeps footers from piling up in front of a slow disk. */
static void finish_if_stored(void *owner)
{
    sf_footer_read *read = owner;
    if (sf_cache_files_flush(&read->cache) == 0)
        finish(read, read->failure.cause ? &read->failure : NULL);
}

static void on_parsed(sf_job *job)
{
    sf_footer_read *read = SF_CONTAINER(job, sf_footer_read, job);
    if (read->failure.cause)
        sf_failure_prefix(&read->failure, "%s", sf_url_redact(read->plan.shard->location).text);
    read->cache.waker = (sf_waker){finish_if_stored, read};
    sf_cache_files_put(&read->cache, read->cache_path, read->encoded, read->encoded_bytes,
                       SF_CACHE_LOG);
    read->encoded = NULL;
    finish_if_stored(read);
}

static void on_sniffed(sf_request *request, const sf_failure *failure)
{
    sf_footer_read *read = request->owner;
    finish(read, failure ? failure : &read->failure);
}

/* The file's start may tell more than its end, for example that it is a Git LFS pointer. */
static void fail_without_footer(sf_footer_read *read)
{
    sf_failure_prefix(&read->failure, "%s", sf_url_redact(read->plan.shard->location).text);
    read->request = (sf_request){
        .shard = read->plan.shard, .deadline_ms = sf_now_ms(), .owner = read, .done = on_sniffed};
    sf_shard_read(&read->request);
}

static bool fetch(sf_footer_read *read, uint64_t bytes);

static void on_fetched(sf_request *request, const sf_failure *failure)
{
    sf_footer_read *read = request->owner;
    uint64_t *bytes = &read->result.footer_bytes;
    if (failure) {
        finish(read, failure);
        return;
    }
    const uint8_t *end =
        read->tail.data + read->tail_bytes - sf_min(read->tail_bytes, SF_PARQUET_TAIL_BYTES);
    if (sf_parquet_footer_bytes(end, request->shard->bytes, bytes, &read->failure) < 0) {
        fail_without_footer(read);
    } else if (*bytes + SF_PARQUET_TAIL_BYTES <= read->tail_bytes) {
        submit(read, parse, on_parsed);
    } else if (!fetch(read, *bytes)) {
        (void)sf_fail_memory(&read->failure);
        finish(read, &read->failure);
    }
}

static void on_empty(sf_timer *timer)
{
    sf_request_finish(SF_CONTAINER(timer, sf_request, finish_timer), NULL);
}

/* Fetch what `tail` lacks of a footer of this size. Returns false if memory is short. */
static bool fetch(sf_footer_read *read, uint64_t bytes)
{
    sf_shard *shard = read->plan.shard;
    uint64_t start = shard->bytes - sf_min(bytes + SF_PARQUET_TAIL_BYTES, shard->bytes);
    start -= start % SF_CACHE_BLOCK_BYTES;
    uint64_t missing = shard->bytes - start - read->tail_bytes;
    sf_heap_buffer tail = {0};
    if (!sf_heap_buffer_fit(&tail, shard->bytes - start))
        return false;
    if (read->tail_bytes > 0)
        memcpy(tail.data + missing, read->tail.data, read->tail_bytes);
    sf_heap_buffer_release(&read->tail);
    read->tail = tail;
    read->tail_bytes += missing;
    read->request = (sf_request){.shard = shard,
                                 .offset = start,
                                 .bytes = missing,
                                 .buffer = tail.data,
                                 .deadline_ms = sf_now_ms(),
                                 .owner = read,
                                 .done = on_fetched};
    if (missing > 0)
        sf_stored_read(&read->request);
    else
        sf_request_defer(&read->request, on_empty);
    return true;
}

static void decode_cached(sf_job *job)
{
    sf_footer_read *read = SF_CONTAINER(job, sf_footer_read, job);
    read->result.file = sf_parquet_file_decode(read->encoded, read->encoded_bytes);
    free(read->encoded);
    read->encoded = NULL;
}

static void on_decoded(sf_job *job)
{
    sf_footer_read *read = SF_CONTAINER(job, sf_footer_read, job);
    if (read->result.file) {
        finish(read, NULL);
    } else if (!fetch(read, read->plan.likely_bytes)) {
        (void)sf_fail_memory(&read->failure);
        finish(read, &read->failure);
    }
}

static int read_cache(sf_footer_read *read)
{
    return sf_cache_files_read(&read->cache, read->cache_path, &read->encoded,
                               &read->encoded_bytes);
}

static void on_cache_read(void *owner)
{
    sf_footer_read *read = owner;
    read_cache(read);
    if (read->encoded)
        submit(read, decode_cached, on_decoded);
    else
        on_decoded(&read->job);
}

sf_footer_read *sf_footer_read_start(const sf_footer_read_plan *plan)
{
    size_t path_bytes = strlen(plan->cache_path) + 1;
    sf_footer_read *read = calloc(1, sizeof *read + path_bytes);
    if (!read)
        return NULL;
    read->plan = *plan;
    read->file_bytes = plan->shard->bytes;
    memcpy(read->cache_path, plan->cache_path, path_bytes);
    sf_shard_hold(plan->shard);
    read->cache = (sf_cache_files){.folder = plan->cache_folder,
                                   .threads = sf_pool_disk_thread_pool(plan->shard->tenant->pool),
                                   .waker = {on_cache_read, read}};
    if (read_cache(read) != SF_PENDING && !fetch(read, plan->likely_bytes)) {
        sf_footer_read_cancel(read);
        return NULL;
    }
    return read;
}
