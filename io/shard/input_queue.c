#include "io/shard/input_queue.h"

#include <stdlib.h>

#define MIN_BYTES (128 * SF_KIB)
#define MAX_REMOTE_BYTES (4 * SF_MIB)
#define MAX_LOCAL_BYTES SF_MIB

enum {
    MAX_CHUNKS = 16
};

typedef struct {
    sf_link link;
    sf_input_queue *input_queue;
    sf_request request;
    bool has_arrived;
    size_t used;
    sf_failure failure;
} chunk;

void sf_input_queue_init(sf_input_queue *input_queue, sf_shard *shard, sf_reader *next,
                         sf_waker waker)
{
    *input_queue = (sf_input_queue){.shard = shard, .next = next, .waker = waker};
    sf_list_init(&input_queue->chunks);
}

static chunk *first_of(const sf_input_queue *input_queue)
{
    return sf_list_empty(&input_queue->chunks)
               ? NULL
               : SF_CONTAINER(input_queue->chunks.next, chunk, link);
}

static void drop(sf_input_queue *input_queue, sf_link *link)
{
    chunk *dropped = SF_CONTAINER(link, chunk, link);
    sf_request_cancel(&dropped->request);
    input_queue->count--;
    input_queue->shard->tenant->decoding.chunks -= input_queue->count > 0;
    free(dropped->request.buffer);
    free(dropped);
}

void sf_input_queue_clear(sf_input_queue *input_queue)
{
    for (sf_link *link; (link = sf_list_pop(&input_queue->chunks));)
        drop(input_queue, link);
}

void sf_input_queue_seek(sf_input_queue *input_queue, uint64_t offset)
{
    input_queue->taken = input_queue->asked = offset;
    input_queue->has_seen_end = false;
}

static void on_chunk(sf_request *request, const sf_failure *failure)
{
    chunk *own = request->owner;
    own->has_arrived = true;
    if (failure)
        own->failure = *failure;
    else
        own->input_queue->has_seen_end |= request->received < request->bytes;
    sf_wake(own->input_queue->waker);
}

static uint64_t bytes_left(const sf_input_queue *input_queue)
{
    if (input_queue->shard->pinned)
        return input_queue->shard->bytes - input_queue->asked;
    return input_queue->has_seen_end ? 0 : SF_UNSIZED;
}

static bool add_chunk(sf_input_queue *input_queue, uint64_t bytes, uint64_t deadline_ms)
{
    chunk *added = malloc(sizeof *added);
    uint8_t *buffer = added ? malloc(bytes) : NULL;
    if (!buffer) {
        free(added);
        return false;
    }
    *added = (chunk){
        .input_queue = input_queue,
        .request = {.shard = input_queue->shard,
                    .offset = input_queue->asked,
                    .bytes = bytes,
                    .buffer = buffer,
                    .deadline_ms = deadline_ms,
                    .owner = added,
                    .done = on_chunk},
    };
    sf_list_append(&input_queue->chunks, &added->link);
    input_queue->asked += bytes;
    input_queue->shard->tenant->decoding.chunks += input_queue->count++ > 0;
    input_queue->next(&added->request);
    return true;
}

void sf_input_queue_ask(sf_input_queue *input_queue, uint64_t bytes, uint64_t deadline_ms)
{
    const sf_shard *shard = input_queue->shard;
    bool is_remote = shard->pinned && !sf_url_is_file(shard->location);
    uint64_t max_bytes = is_remote ? MAX_REMOTE_BYTES : MAX_LOCAL_BYTES;
    uint64_t goal = input_queue->taken + sf_max(bytes, 1);
    /* Every queue may have one chunk. Further chunks count against a limit for the whole tenant, so
     * that a few shards can keep many connections busy while many shards stay within bounds. */
    while (input_queue->asked < goal && bytes_left(input_queue) > 0 &&
           (input_queue->count == 0 ||
            (input_queue->count < (is_remote ? MAX_CHUNKS : 2) &&
             shard->tenant->decoding.chunks < shard->tenant->max_requests))) {
        uint64_t missing = sf_round_up(goal - input_queue->asked, MIN_BYTES);
        uint64_t own = missing <= max_bytes + max_bytes / 2 ? missing : max_bytes;
        if (!add_chunk(input_queue, sf_min(own, bytes_left(input_queue)), deadline_ms))
            return;
    }
}

int sf_input_queue_peek(sf_input_queue *input_queue, const uint8_t **data, size_t *bytes,
                        sf_failure *failure)
{
    const chunk *first = first_of(input_queue);
    *data = (const uint8_t *)"";
    *bytes = 0;
    if (!first)
        return bytes_left(input_queue) > 0 ? sf_fail_memory(failure) : 0;
    if (!first->has_arrived)
        return SF_PENDING;
    if (first->failure.cause < 0) {
        *failure = first->failure;
        return failure->cause;
    }
    *data = first->request.buffer + first->used;
    *bytes = first->request.received - first->used;
    return 0;
}

void sf_input_queue_take(sf_input_queue *input_queue, size_t bytes)
{
    chunk *first = first_of(input_queue);
    input_queue->taken += bytes;
    if (first && (first->used += bytes) == first->request.received)
        drop(input_queue, sf_list_pop(&input_queue->chunks));
}

void sf_input_queue_shrink(sf_input_queue *input_queue)
{
    chunk *first = first_of(input_queue);
    if (!first || first->used < MIN_BYTES)
        return;
    size_t bytes = first->request.received - first->used;
    uint8_t *smaller = bytes < first->used ? malloc(bytes) : NULL;
    if (!smaller)
        return;
    memcpy(smaller, first->request.buffer + first->used, bytes);
    free(first->request.buffer);
    first->request.buffer = smaller;
    first->request.received = bytes;
    first->used = 0;
}
