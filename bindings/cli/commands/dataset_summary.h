/* Counts a dataset's samples and measures its fields from a few reads, for shardfeed info. */
#ifndef SF_BINDINGS_CLI_COMMANDS_DATASET_SUMMARY_H
#define SF_BINDINGS_CLI_COMMANDS_DATASET_SUMMARY_H

#include "bindings/cli/local_io.h"

/* Names with dots in them can give each sample fields of its own. */
#define CENSUS_MAX_FIELDS 256

typedef struct {
    char *name;
    uint64_t samples, bytes, min_bytes, max_bytes;
} census_field;

typedef struct {
    uint64_t samples; /* of the whole dataset */
    uint64_t tar_bytes;
    bool samples_are_exact, tar_bytes_are_exact;

    /* The rest is of the samples that were read. */
    uint64_t samples_read, field_bytes;
    census_field fields[CENSUS_MAX_FIELDS];
    size_t field_count;
    uint64_t other_members; /* whose fields found no place there */
} census;

/** The dataset must have been surveyed. Free the census in any case. */
int census_take(census *result, direct *io, sf_dataset *dataset, sf_failure *failure);
void census_free(census *result);

#endif
