/* Scanning shards, and writing their index to a file. */
#ifndef SF_BINDINGS_CLI_INDEX_JOB_H
#define SF_BINDINGS_CLI_INDEX_JOB_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"

typedef struct {
    uint64_t samples;
    uint32_t shards; /* 0 if another rank is left to write the file */
} index_size;

int indexing_run(const sf_settings *settings, const char *output, index_size *size,
                 sf_failure *failure);

#endif
