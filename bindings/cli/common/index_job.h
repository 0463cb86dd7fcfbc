/* Scans this rank's share of the shards into fragments (io/index/fragments.h), and merges them into
 * an index if all ranks are done. shardfeed index and shardfeed pack both use it. */
#ifndef SF_BINDINGS_CLI_COMMON_INDEX_JOB_H
#define SF_BINDINGS_CLI_COMMON_INDEX_JOB_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"

typedef struct {
    uint64_t samples;
    uint32_t shards;
} index_size;

/** Blocks until this rank is done, and shows its progress. Returns 0 or a negative cause. *size is
 * all zero unless this call wrote `output`; another rank may be left to do that. */
int index_job_run(const sf_settings *settings, const char *output, index_size *size,
                  sf_failure *failure);

#endif
