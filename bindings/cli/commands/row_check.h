/* Decodes every page of Parquet files, or parses every line of JSON Lines, for shardfeed verify. It
 * goes on after damage wherever it can. */
#ifndef SF_BINDINGS_CLI_COMMANDS_ROW_CHECK_H
#define SF_BINDINGS_CLI_COMMANDS_ROW_CHECK_H

#include "bindings/cli/common/local_io.h"

typedef struct {
    /** Is told of a shard's faults, in the sequence in which they lie. This may run on a thread of
     * the CPU pool, but never twice at once for one shard. Returns false if memory is short. */
    bool (*failed)(void *owner, uint32_t shard, const sf_failure *failure);
    /** Runs on the main thread after a shard's last fault, with the number of its sound rows. */
    void (*done)(void *owner, uint32_t shard, uint64_t rows);
    void *owner;
} row_check_listener;

/** Check all shards of a dataset whose format is settled and has rows. Blocks, and shows its
 * progress. Returns 0 whatever the shards hold, or SF_CAUSE_SYSTEM. */
int row_check_run(local_io *io, sf_dataset *dataset, row_check_listener listener,
                  sf_failure *failure);

#endif
