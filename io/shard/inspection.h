/* Looks for unsorted shards, and for members that are shards themselves, before the first batch. A
 * window's scan notices either fault only when it reads the second of two places. By then half
 * samples, or an inner tar's samples, would have been delivered.
 *
 * The inspection scans a short way from a shard's start, and a little at its end. It reads further
 * only if the fields that it sees suggest an unsorted shard. It reports nothing that a scan of the
 * whole shard would not, so it does not affect the order. Call it on the reactor's thread. */
#ifndef SF_IO_SHARD_INSPECTION_H
#define SF_IO_SHARD_INSPECTION_H

#include "io/shard/window_load.h"

typedef struct sf_inspection sf_inspection;

/** Start inspecting `shards`, whose sizes must be known, and which must outlive the inspection.
 * `ended` is woken when the status may have changed. Returns NULL if memory is short. */
sf_inspection *sf_inspection_start(sf_shard *shards, uint32_t count, sf_waker ended);
/** Returns 0, SF_PENDING or a negative cause. Damage is left for the scan that gets there. */
int sf_inspection_status(const sf_inspection *inspection, sf_failure *failure);
/** Whether the inspection has seen a member that is itself a shard. */
bool sf_inspection_saw_nested(const sf_inspection *inspection);
/** Cancel the scans and free the inspection, which may be NULL. */
void sf_inspection_close(sf_inspection *inspection);

#endif
