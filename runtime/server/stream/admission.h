/* Decides whether a window or a batch gets memory now, later or never.
 *
 * A window that is due may evict cheap windows, and failing that goes without bytes. A batch that
 * the client waits for may evict any window. These functions only return a decision: the caller
 * fails the consumer or schedules the next pump. */
#ifndef SF_RUNTIME_SERVER_STREAM_ADMISSION_H
#define SF_RUNTIME_SERVER_STREAM_ADMISSION_H

#include "runtime/server/stream/consumer.h"

typedef enum {
    SF_ADMISSION_GRANTED,
    SF_ADMISSION_LATER, /* ask again in a later pump */
    SF_ADMISSION_REFUSED,
} sf_admission;

/** Bring the stragglers, the owned lanes and the budget up to date with a ready stream's consumers.
 * Call it in each pump, before anything is admitted. */
void sf_admission_update(sf_stream *stream);

/** Find `bytes` for a window, which is `due` if the consumer's next batch needs it. If that is
 * granted, the caller holds the range at *offset. A refused window goes on without its bytes. */
sf_admission sf_admit_window(sf_consumer *consumer, uint64_t bytes, bool due, uint64_t *offset);

/** Start to scan a window whose spans nobody knows, unless the answer is SF_ADMISSION_LATER. With
 * `keeps_bytes` it first asks for room, as above. */
sf_admission sf_admit_rescan(sf_consumer *consumer, sf_window *window, bool keeps_bytes, bool due,
                             uint64_t deadline_ms);

/** Whether the consumer's queue may take another batch. */
bool sf_admission_allows_batch(const sf_consumer *consumer);

typedef struct {
    sf_admission outcome;
    sf_range room;     /* if granted: held by the caller, and empty if no bytes are missing */
    uint64_t retry_ms; /* if later: when to pump at the latest, or UINT64_MAX */
} sf_batch_admission;

/** Find room for those of the first `count` samples in consumer->refs that are not in the arena.
 * All of them together have `bytes`. A refusal means that the batch will never fit, and fills
 * `failure`. */
sf_batch_admission sf_admit_batch(sf_consumer *consumer, uint32_t count, uint64_t bytes,
                                  sf_failure *failure);

#endif
