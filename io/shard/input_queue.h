/* A decompressor's input: a queue of chunks of its shard's stored bytes, fetched ahead of use. */
#ifndef SF_IO_SHARD_INPUT_QUEUE_H
#define SF_IO_SHARD_INPUT_QUEUE_H

#include "io/requests/pool.h"

/** Use it on the reactor's thread. Only `taken` is for the owner to read. */
typedef struct {
    sf_shard *shard;
    sf_reader *next;
    sf_waker waker;

    uint64_t taken, asked; /* offsets in the shard */
    bool has_seen_end;     /* of a pipe */
    uint32_t count;
    sf_link chunks;
} sf_input_queue;

/** Start an empty queue, which reads through `next` and wakes `waker` when a chunk has arrived. */
void sf_input_queue_init(sf_input_queue *input_queue, sf_shard *shard, sf_reader *next,
                         sf_waker waker);
/** Cancel the reads, and free all chunks. */
void sf_input_queue_clear(sf_input_queue *input_queue);
/** Move an empty queue to an offset, which must not lie past the end of a pinned shard. */
void sf_input_queue_seek(sf_input_queue *input_queue, uint64_t offset);

/** Start reads until about `bytes`, and at least one byte, have been requested past `taken`. */
void sf_input_queue_ask(sf_input_queue *input_queue, uint64_t bytes, uint64_t deadline_ms);

/** Borrow the next bytes, which stay valid until they are taken. Returns 0, SF_PENDING or a
 * negative cause. With 0, *bytes is 0 only at the shard's end. */
int sf_input_queue_peek(sf_input_queue *input_queue, const uint8_t **data, size_t *bytes,
                        sf_failure *failure);
void sf_input_queue_take(sf_input_queue *input_queue, size_t bytes);

/** Free the used part of the first chunk. Call this before the queue goes idle. */
void sf_input_queue_shrink(sf_input_queue *input_queue);

#endif
