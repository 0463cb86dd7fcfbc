/* Reads the fingerprint of one shard, with a small request for each place. Call these functions on
 * the reactor's thread. */
#ifndef SF_IO_SHARD_FINGERPRINTER_H
#define SF_IO_SHARD_FINGERPRINTER_H

#include "io/formats/fingerprint.h"
#include "io/requests/pool.h"

typedef struct sf_fingerprinter sf_fingerprinter;

typedef struct {
    sf_fingerprint fingerprint;
    bool has_further_member; /* A member starts at the plan's members_end. */
} sf_fingerprinter_result;

typedef struct {
    sf_shard *shard;      /* pinned, or a pipe, of which only the head has a hash */
    uint64_t members_end; /* or 0 */
    bool head_only;       /* This avoids a whole download from a server that ignores Range. */
    uint64_t deadline_ms;
    /** Runs once, from the reactor, after the fingerprinter has freed itself. Either the result or
     * the failure is NULL. */
    void (*done)(void *owner, const sf_fingerprinter_result *result, const sf_failure *failure);
    void *owner;
} sf_fingerprinter_plan;

/** Returns NULL if memory is short. */
sf_fingerprinter *sf_fingerprinter_start(const sf_fingerprinter_plan *plan);
/** Cancel and free a fingerprinter whose `done` has not run. It may be NULL. */
void sf_fingerprinter_cancel(sf_fingerprinter *fingerprinter);

/** Where a place starts in a shard of so many stored bytes. */
uint64_t sf_fingerprint_offset(sf_fingerprint_place place, uint64_t shard_bytes);

#endif
