#include "runtime/server/dataset/index_loader.h"

#include <stdlib.h>

#define FIRST_BYTES (4 * SF_KIB)
#define MAX_COUNTS_BYTES (256 * SF_MIB)

/* The start of a file, which grows until it has what is needed. */
typedef struct sf_download {
    sf_index_loader *given;
    sf_request request;
    uint8_t *data;
    uint64_t bytes;
} download;

static void on_fetched(sf_request *request, const sf_failure *failure);

/* Returns SF_PENDING while the file's first `bytes` are not there. */
static int need(download *file, sf_shard *shard, uint64_t bytes, sf_failure *failure)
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

static int read_index(sf_index_loader *given, download *file, sf_shard *shard, sf_failure *failure)
{
    if (given->file_count > 1)
        return sf_fail(failure, SF_CAUSE_SETTING, "an index covers all shards, so give only one");
    uint64_t head_bytes;
    int rc = sf_index_head_bytes(file->data, shard->bytes, &head_bytes, failure);
    if (rc == 0)
        rc = need(file, shard, head_bytes, failure);
    if (rc != 0)
        return rc;
    /* Tables have their own checksums, so a job outlasts the same index being written again. */
    shard->is_fixed = true;
    if (!sf_index_init(&given->index, given->shards, given->shard_count))
        return sf_fail_memory(failure);
    return sf_index_read_head(file->data, head_bytes, given->shards, given->shard_count,
                              given->index.entries, failure);
}

static int read_file(sf_index_loader *given, download *file, sf_shard *shard, sf_failure *failure)
{
    if (shard->bytes == 0)
        return sf_fail(failure, SF_CAUSE_DATA, "the index is truncated: it is empty (0 bytes)");
    int rc = need(file, shard, sf_min(shard->bytes, FIRST_BYTES), failure);
    if (rc != 0)
        return rc;
    if (sf_index_is_meant(file->data, file->bytes))
        return read_index(given, file, shard, failure);
    rc = need(file, shard, shard->bytes <= MAX_COUNTS_BYTES ? shard->bytes : 0, failure);
    return rc != 0
               ? rc
               : sf_counts_add(&given->counts, shard->location, file->data, file->bytes, failure);
}

static void go_on(sf_index_loader *given, download *file)
{
    sf_shard *shard = &given->files[file - given->downloads];
    sf_failure failure;
    int rc = read_file(given, file, shard, &failure);
    if (rc == SF_PENDING)
        return;
    free(file->data);
    file->data = NULL;
    given->done = --given->downloading == 0;
    if (rc == 0 && given->done && given->counts) {
        shard = given->files;
        rc = sf_counts_sum(given->counts, given->shards, given->shard_count, &given->stated_samples,
                           &failure);
    }
    if (rc < 0 && !given->failure.cause) {
        given->failure = failure;
        sf_failure_prefix(&given->failure, "%s", sf_url_redact(shard->location).text);
    }
}

static void on_fetched(sf_request *request, const sf_failure *failure)
{
    download *file = request->owner;
    sf_index_loader *given = file->given;
    if (failure)
        given->failure = *failure;
    else
        go_on(given, file);
    sf_wake(given->waker);
}

static void on_sized(void *owner, const sf_failure *failure)
{
    sf_index_loader *given = owner;
    if (failure)
        given->failure = *failure;
    for (uint32_t i = 0; i < given->file_count && !given->failure.cause; i++) {
        given->downloads[i].given = given;
        go_on(given, &given->downloads[i]);
    }
    sf_wake(given->waker);
}

int sf_index_loader_read(sf_index_loader *given, sf_failure *failure)
{
    if (!given->started) {
        given->started = true;
        given->downloading = given->file_count;
        given->downloads = calloc(given->file_count, sizeof *given->downloads);
        if (given->downloads)
            given->probe = sf_probe_open(given->files, given->file_count, SF_PROBE_UNPINNED, 0,
                                         on_sized, given);
        if (!given->probe)
            sf_failure_set(&given->failure, SF_CAUSE_SYSTEM, "out of memory");
    }
    if (!given->failure.cause)
        return given->done ? 0 : SF_PENDING;
    *failure = given->failure;
    return failure->cause;
}

void sf_index_loader_close(sf_index_loader *given)
{
    sf_probe_close(given->probe);
    for (uint32_t i = 0; given->downloads && i < given->file_count; i++) {
        sf_request_cancel(&given->downloads[i].request);
        free(given->downloads[i].data);
    }
    free(given->downloads);
    sf_counts_free(given->counts);
    sf_index_free(&given->index);
}
