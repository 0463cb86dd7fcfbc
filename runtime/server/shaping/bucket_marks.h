/* Writes and reads the cursors of runtime/ipc/bucket_cursors.h. A *mark* is a position before the
 * buckets, with the sources' cursors there. The client gets the latest one before which few enough
 * samples wait. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_SHAPING_BUCKET_MARKS_H
#define SF_RUNTIME_SERVER_SHAPING_BUCKET_MARKS_H

#include "runtime/server/shaping/bucket_queues.h"

#define SF_MAX_MARKS 32

/** The owner sets `queues` and `first_cursor`, and leaves the rest zero. */
typedef struct {
    sf_bucket_queues *queues;
    uint32_t first_cursor; /* of the buckets, after those of the sources */

    sf_lane_cursor *current; /* the sources', by turn; and as much scratch space */
    struct {
        uint64_t position;
        sf_lane_cursor *cursors;
    } unsent[SF_MAX_MARKS]; /* the oldest first */
    uint32_t unsent_count;
    uint64_t listed; /* how many samples the client's list may have */
} sf_bucket_marks;

void sf_bucket_marks_clear(sf_bucket_marks *marks);

/** Fill empty queues from a client's start, and start the consumer's sequencer at the mark. Sets
 * *delivered to the samples that the cursors account for. Returns false if memory is short. */
bool sf_bucket_marks_start(sf_bucket_marks *marks, const sf_start *start, uint64_t *delivered);
/** Begin an epoch in which the client has no cursors. */
void sf_bucket_marks_restart(sf_bucket_marks *marks);
/** Note the sequencer's position, if its cursors have moved. */
void sf_bucket_marks_note(sf_bucket_marks *marks);
/** Write a later mark and its list, if there is one. Returns the number of cursors. */
uint32_t sf_bucket_marks_write(sf_bucket_marks *marks, sf_lane_cursor *cursors);

#endif
