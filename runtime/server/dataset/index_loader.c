#include "runtime/server/dataset/index_loader.h"

#include <stdlib.h>

#define FIRST_BYTES (4 * SF_KIB)
#define MAX_COUNTS_BYTES (256 * SF_MIB)

/* The start of a file, which is extended until it has what is needed. */
typedef struct sf_download {
    sf_index_loader *loader;
    sf_request request;
    uint8_t *data;
    uint64_t bytes;
} download;

static void on_fetched(sf_request *request, const sf_failure *failure);

/* Returns SF_PENDING while the file's first `bytes` are not there. */
static int download_up_to(download *file, sf_shard *shard, uint64_t bytes, sf_failure *failure)
{
    if (file->bytes >= bytes)
        return 0;
    uint8_t *larger = realloc(file->data, bytes);
    if (!larger)
        return sf_fail_memory(failure);
    file->data = larger;
    file->request = (sf_request){
        .shard = shard,
        .offset = file->bytes,
        .bytes = bytes - file->bytes,
        .buffer = larger + file->bytes,
        .deadline_ms = sf_now_ms(),
        .owner = file,
        .done = on_fetched,
    };
    file->bytes = bytes;
    sf_request_submit(&file->request);
    return SF_PENDING;
}

static int read_index(sf_index_loader *loader, download *file, sf_shard *shard, sf_failure *failure)
{
    if (loader->file_count > 1)
        return sf_fail(failure, SF_CAUSE_SETTING, "an index covers all shards, so give only one");
    uint64_t head_bytes;
    int rc = sf_index_head_bytes(file->data, shard->bytes, &head_bytes, failure);
    if (rc == 0)
        rc = download_up_to(file, shard, head_bytes, failure);
    if (rc != 0)
        return rc;
    /* Tables have their own checksums, so the file may be rewritten with the same index during a
     * job. */
    shard->is_fixed = true;
    if (!sf_index_init(&loader->index, loader->shards, loader->shard_count))
        return sf_fail_memory(failure);
    return sf_index_read_head(file->data, head_bytes, loader->shards, loader->shard_count,
                              loader->index.entries, failure);
}

static int read_file(sf_index_loader *loader, download *file, sf_shard *shard, sf_failure *failure)
{
    if (shard->bytes == 0)
        return sf_fail(failure, SF_CAUSE_DATA, "the index is truncated: it is empty (0 bytes)");
    int rc = download_up_to(file, shard, sf_min(shard->bytes, FIRST_BYTES), failure);
    if (rc != 0)
        return rc;
    if (sf_index_is_meant(file->data, file->bytes))
        return read_index(loader, file, shard, failure);
    rc = download_up_to(file, shard, shard->bytes <= MAX_COUNTS_BYTES ? shard->bytes : 0, failure);
    return rc != 0
               ? rc
               : sf_counts_add(&loader->counts, shard->location, file->data, file->bytes, failure);
}

static void continue_file(sf_index_loader *loader, download *file)
{
    sf_shard *shard = &loader->files[file - loader->downloads];
    sf_failure failure;
    int rc = read_file(loader, file, shard, &failure);
    if (rc == SF_PENDING)
        return;
    free(file->data);
    file->data = NULL;
    loader->done = --loader->downloading == 0;
    if (rc == 0 && loader->done && loader->counts) {
        shard = loader->files;
        rc = sf_counts_sum(loader->counts, loader->shards, loader->shard_count,
                           &loader->stated_samples, &failure);
    }
    if (rc < 0 && !loader->failure.cause) {
        loader->failure = failure;
        sf_failure_prefix(&loader->failure, "%s", sf_url_redact(shard->location).text);
    }
}

static void on_fetched(sf_request *request, const sf_failure *failure)
{
    download *file = request->owner;
    sf_index_loader *loader = file->loader;
    if (failure)
        loader->failure = *failure;
    else
        continue_file(loader, file);
    sf_wake(loader->waker);
}

static void on_sized(void *owner, const sf_failure *failure)
{
    sf_index_loader *loader = owner;
    if (failure)
        loader->failure = *failure;
    for (uint32_t i = 0; i < loader->file_count && !loader->failure.cause; i++) {
        loader->downloads[i].loader = loader;
        continue_file(loader, &loader->downloads[i]);
    }
    sf_wake(loader->waker);
}

int sf_index_loader_read(sf_index_loader *loader, sf_failure *failure)
{
    if (!loader->started) {
        loader->started = true;
        loader->downloading = loader->file_count;
        loader->downloads = calloc(loader->file_count, sizeof *loader->downloads);
        if (loader->downloads)
            loader->probe = sf_probe_open(loader->files, loader->file_count, SF_PROBE_UNPINNED, 0,
                                          on_sized, loader);
        if (!loader->probe)
            sf_failure_set(&loader->failure, SF_CAUSE_SYSTEM, "out of memory");
    }
    if (!loader->failure.cause)
        return loader->done ? 0 : SF_PENDING;
    *failure = loader->failure;
    return failure->cause;
}

void sf_index_loader_close(sf_index_loader *loader)
{
    sf_probe_close(loader->probe);
    for (uint32_t i = 0; loader->downloads && i < loader->file_count; i++) {
        sf_request_cancel(&loader->downloads[i].request);
        free(loader->downloads[i].data);
    }
    free(loader->downloads);
    sf_counts_free(loader->counts);
    sf_index_free(&loader->index);
}
