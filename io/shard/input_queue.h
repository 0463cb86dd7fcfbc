/* A decoder's input: a queue of ranges of its shard as it is stored, fetched ahead of their use. */
#ifndef SF_IO_SHARD_INPUT_QUEUE_H
#define SF_IO_SHARD_INPUT_QUEUE_H

#include "io/requests/pool.h"

/** Set the first two, then call sf_intake_init(). */
typedef struct {
    sf_source *source;
    sf_waker waker; /* when a range has come */

    uint64_t taken, asked; /* offsets in the shard */
    bool has_seen_end;     /* of a pipe */
    uint32_t count;
    sf_link chunks;
} sf_intake;

void sf_intake_init(sf_intake *intake);
/** Cancel what is under way, and free what has come. */
void sf_intake_clear(sf_intake *intake);

/** See to it that about `bytes` are on their way or there, and at least one. */
void sf_intake_ask(sf_intake *intake, uint64_t bytes, uint64_t deadline_ms);

/** Show the next bytes, which stay until they are taken. There are none only at the end. Returns 0,
 * SF_PENDING or a negative cause. */
int sf_intake_peek(sf_intake *intake, const uint8_t **data, size_t *bytes, sf_failure *failure);
void sf_intake_take(sf_intake *intake, size_t bytes);

/** Free the memory of what has been taken, before a pause. */
void sf_intake_shrink(sf_intake *intake);

#endif
