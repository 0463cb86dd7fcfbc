#include "io/transports/sink_queue.h"

#include "io/base/vector.h"

#define WAKING_BYTES (128 * SF_KIB)
#define FULL_BYTES (256 * SF_KIB)

sf_sink_level sf_sink_queue_put(sf_sink_queue *queue, const uint8_t *data, size_t bytes)
{
    pthread_mutex_lock(&queue->lock);
    sf_sink_chunk *chunk = &queue->filling;
    size_t before = chunk->bytes;
    size_t after = before + bytes;
    bool has_room = sf_vector_reserve(&chunk->data, &chunk->capacity, sf_max(after, 1), 1);
    if (has_room) {
        memcpy(chunk->data + before, data, bytes);
        chunk->bytes = after;
    }
    pthread_mutex_unlock(&queue->lock);
    if (!has_room)
        return SF_SINK_NO_MEMORY;
    if (after >= FULL_BYTES)
        return SF_SINK_FULL;
    return before < WAKING_BYTES && after >= WAKING_BYTES ? SF_SINK_WORTH_TAKING : SF_SINK_QUEUED;
}

bool sf_sink_queue_take(sf_sink_queue *queue)
{
    sf_sink_chunk spent = {queue->taken.data, 0, queue->taken.capacity};
    pthread_mutex_lock(&queue->lock);
    queue->taken = queue->filling;
    queue->filling = spent;
    pthread_mutex_unlock(&queue->lock);
    return queue->taken.bytes >= FULL_BYTES;
}

void sf_sink_queue_free(sf_sink_queue *queue)
{
    free(queue->filling.data);
    free(queue->taken.data);
}
