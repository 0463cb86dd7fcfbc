/* Carries the bytes of a transfer that has a sink from its I/O thread to the control thread. */
#ifndef SF_IO_TRANSPORTS_SINK_QUEUE_H
#define SF_IO_TRANSPORTS_SINK_QUEUE_H

#include "io/base/base.h"

#include <pthread.h>

typedef struct {
    uint8_t *data;
    size_t bytes, capacity;
} sf_sink_chunk;

typedef struct {
    pthread_mutex_t lock;
    sf_sink_chunk filling; /* under the lock */
    sf_sink_chunk taken;   /* belongs to the control thread */
} sf_sink_queue;

#define SF_SINK_QUEUE_EMPTY {.lock = PTHREAD_MUTEX_INITIALIZER}

typedef enum {
    SF_SINK_QUEUED,
    SF_SINK_WORTH_TAKING, /* enough has come together to wake the control thread */
    SF_SINK_FULL,         /* the bytes are queued, but no more should come until they are taken */
    SF_SINK_NO_MEMORY,
} sf_sink_level;

sf_sink_level sf_sink_queue_put(sf_sink_queue *queue, const uint8_t *data, size_t bytes);

/** Move all that is queued to `taken`, in place of what was there. Returns whether the queue was
 * full. */
bool sf_sink_queue_take(sf_sink_queue *queue);

void sf_sink_queue_free(sf_sink_queue *queue);

#endif
