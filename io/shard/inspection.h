/* Looks for unsorted tars, and for members that are tars, before the first batch. A window's scan
 * notices either only once the second of two places has been read, and by then half samples or an
 * inner tar's samples have been delivered.
 *
 * The inspection follows a shard's headers from its start for a short way, and glances at its end.
 * Only if the fields that it sees suggest an unsorted tar does it read further, to make sure. It
 * reports nothing that a scan of the whole shard would not, so it has no say in the order. */
#ifndef SF_IO_SHARD_INSPECTION_H
#define SF_IO_SHARD_INSPECTION_H

#include "io/shard/window_load.h"

typedef struct sf_inspection sf_inspection;

/** The shards must have their sizes. Returns NULL if memory is short. */
sf_inspection *sf_inspection_start(sf_shard *shards, uint32_t count, sf_waker ended);
/** Returns 0, SF_PENDING or a negative cause. Damage is left for the scan that gets there. */
int sf_inspection_status(const sf_inspection *inspection, sf_failure *failure);
/** Whether it has seen a member that is a tar. */
bool sf_inspection_saw_nested(const sf_inspection *inspection);
/** Cancels what is under way. Takes NULL. */
void sf_inspection_close(sf_inspection *inspection);

#endif
