#include "io/shard/input_queue.h"

#include "io/shard/reader.h"

#include <stdlib.h>

#define LEAST_BYTES (128 * SF_KIB)
#define MOST_REMOTE_BYTES (4 * SF_MIB)
#define MOST_LOCAL_BYTES SF_MIB

enum {
    MOST_CHUNKS = 16
};

typedef struct {
    sf_link link;
    sf_intake *intake;
    sf_request request;
    bool has_come;
    size_t used;
    sf_failure failure;
} chunk;

void sf_intake_init(sf_intake *intake)
{
    sf_list_init(&intake->chunks);
}

static chunk *first_of(const sf_intake *intake)
{
    return sf_list_empty(&intake->chunks) ? NULL : SF_CONTAINER(intake->chunks.next, chunk, link);
}

static void drop(sf_intake *intake, sf_link *link)
{
    chunk *dropped = SF_CONTAINER(link, chunk, link);
    sf_request_cancel(&dropped->request);
    intake->count--;
    intake->source->tenant->chunks -= intake->count > 0;
    free(dropped->request.buffer);
    free(dropped);
}

void sf_intake_clear(sf_intake *intake)
{
    for (sf_link *link; (link = sf_list_pop(&intake->chunks));)
        drop(intake, link);
}

static void on_chunk(sf_request *request, const sf_failure *failure)
{
    chunk *own = request->owner;
    own->has_come = true;
    if (failure)
        own->failure = *failure;
    else
        own->intake->has_seen_end |= request->received < request->bytes;
    sf_wake(own->intake->waker);
}

static uint64_t bytes_left(const sf_intake *intake)
{
    if (intake->source->pinned)
        return intake->source->bytes - intake->asked;
    return intake->has_seen_end ? 0 : SF_UNSIZED;
}

static bool add_chunk(sf_intake *intake, uint64_t bytes, uint64_t deadline_ms)
{
    chunk *added = malloc(sizeof *added);
    uint8_t *buffer = added ? malloc(bytes) : NULL;
    if (!buffer) {
        free(added);
        return false;
    }
    *added = (chunk){
        .intake = intake,
        .request = {.source = intake->source,
                    .offset = intake->asked,
                    .bytes = bytes,
                    .buffer = buffer,
                    .deadline_ms = deadline_ms,
                    .owner = added,
                    .done = on_chunk},
    };
    sf_list_append(&intake->chunks, &added->link);
    intake->asked += bytes;
    intake->source->tenant->chunks += intake->count++ > 0;
    sf_stored_read(&added->request);
    return true;
}

void sf_intake_ask(sf_intake *intake, uint64_t bytes, uint64_t deadline_ms)
{
    const sf_source *source = intake->source;
    bool is_remote = source->pinned && !sf_url_is_file(source->location);
    uint64_t most_bytes = is_remote ? MOST_REMOTE_BYTES : MOST_LOCAL_BYTES;
    uint64_t goal = intake->taken + sf_max(bytes, 1);
    /* Each intake may have one chunk. The tenant counts the others, with which a few shards can
     * keep many connections busy. */
    while (intake->asked < goal && bytes_left(intake) > 0 &&
           (intake->count == 0 || (intake->count < (is_remote ? MOST_CHUNKS : 2) &&
                                   source->tenant->chunks < source->tenant->max_requests))) {
        uint64_t missing = sf_round_up(goal - intake->asked, LEAST_BYTES);
        uint64_t own = missing <= most_bytes + most_bytes / 2 ? missing : most_bytes;
        if (!add_chunk(intake, sf_min(own, bytes_left(intake)), deadline_ms))
            return;
    }
}

int sf_intake_peek(sf_intake *intake, const uint8_t **data, size_t *bytes, sf_failure *failure)
{
    const chunk *first = first_of(intake);
    *data = (const uint8_t *)"";
    *bytes = 0;
    if (!first)
        return bytes_left(intake) > 0 ? sf_fail_memory(failure) : 0;
    if (!first->has_come)
        return SF_PENDING;
    if (first->failure.cause < 0) {
        *failure = first->failure;
        return failure->cause;
    }
    *data = first->request.buffer + first->used;
    *bytes = first->request.received - first->used;
    return 0;
}

void sf_intake_take(sf_intake *intake, size_t bytes)
{
    chunk *first = first_of(intake);
    intake->taken += bytes;
    if (first && (first->used += bytes) == first->request.received)
        drop(intake, sf_list_pop(&intake->chunks));
}

void sf_intake_shrink(sf_intake *intake)
{
    chunk *first = first_of(intake);
    if (!first || first->used < LEAST_BYTES)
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
