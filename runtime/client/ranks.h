/* Reads what the variables of torchrun, MPI or srun say about this process and its job. */
#ifndef SF_RUNTIME_CLIENT_RANKS_H
#define SF_RUNTIME_CLIENT_RANKS_H

#include "runtime/ipc/protocol.h"

typedef struct {
    uint32_t rank, world_size;
    uint32_t local_ranks; /* on this machine, or 0 if that is unknown */
    uint32_t machines;    /* in the job, or 0 if that is unknown */
} sf_ranks;

/** Without a launcher this gives rank 0 of 1. Returns SF_CAUSE_SETTING if the variables are
 * malformed or contradict each other. */
int sf_ranks_from_environment(sf_ranks *ranks, sf_failure *failure);

/** Set `job` and `process` in a spec that has its split. The server uses them to decide which feeds
 * share a stream. `launched` is what sf_ranks_from_environment() gave. */
void sf_identify_job(const sf_ranks *launched, sf_feed_spec *feed);

#endif
