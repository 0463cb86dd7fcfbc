/* Pins the size and version of many shards through the pool, or checks them against their pins. */
#ifndef SF_IO_SHARD_PROBE_H
#define SF_IO_SHARD_PROBE_H

#include "io/requests/pool.h"

typedef struct sf_probe sf_probe;

/** Which shards to probe. Pipes are never probed. */
typedef enum {
    SF_PROBE_UNPINNED,
    SF_PROBE_CHANGEABLE, /* all shards except those whose URL names a commit */
} sf_probe_choice;

/** `done` runs once, from the reactor, with the failure of the earliest shard that has one, or
 * NULL. It may close the probe. Needs count > 0. Other requests that are due within delay_ms go
 * first. Returns NULL if memory is short. */
sf_probe *sf_probe_open(sf_shard *shard_files, uint32_t count, sf_probe_choice choice,
                        uint32_t delay_ms, void (*done)(void *owner, const sf_failure *failure),
                        void *owner);
/** How many shards have answered. */
uint32_t sf_probe_progress(const sf_probe *probe);
/** Cancel the requests that are under way, and free the probe. Does nothing if `probe` is NULL. */
void sf_probe_close(sf_probe *probe);

#endif
