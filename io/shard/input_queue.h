/* A decoder's input: a queue of ranges of its shard as it is stored, fetched ahead of their use. */
#ifndef SF_IO_SHARD_INPUT_QUEUE_H
#define SF_IO_SHARD_INPUT_QUEUE_H

#include "io/requests/pool.h"

/** Set the first two, then call sf_input_queue_init(). */
typedef struct {
    sf_shard *shard;
    sf_waker waker; /* when a range has come */

    uint64_t taken, asked; /* offsets in the shard */
    bool has_seen_end;     /* of a pipe */
    uint32_t count;
    sf_link chunks;
} sf_input_queue;

void sf_input_queue_init(sf_input_queue *input_queue);
/** Cancel what is under way, and free what has come. */
void sf_input_queue_clear(sf_input_queue *input_queue);

/** See to it that about `bytes` are on their way or there, and at least one. */
void sf_input_queue_ask(sf_input_queue *input_queue, uint64_t bytes, uint64_t deadline_ms);

/** Show the next bytes, which stay until they are taken. There are none only at the end. Returns 0,
 * SF_PENDING or a negative cause. */
int sf_input_queue_peek(sf_input_queue *input_queue, const uint8_t **data, size_t *bytes,
                        sf_failure *failure);
void sf_input_queue_take(sf_input_queue *input_queue, size_t bytes);

/** Free the memory of what has been taken, before a pause. */
void sf_input_queue_shrink(sf_input_queue *input_queue);

#endif
