/* Counts a dataset's samples and measures its fields from a few reads, for shardfeed info. */
#ifndef SF_BINDINGS_CLI_COMMANDS_DATASET_SUMMARY_H
#define SF_BINDINGS_CLI_COMMANDS_DATASET_SUMMARY_H

#include "bindings/cli/common/local_io.h"

/* The number of fields needs a bound, since file names with extra dots can give every sample fields
 * of its own. */
#define SUMMARY_MAX_FIELDS 256

typedef struct {
    char *name;
    char *type; /* only of a column of Parquet, whose smallest and largest sizes are not known */
    uint64_t samples, bytes, min_bytes, max_bytes;
} field_summary;

typedef struct {
    uint64_t samples; /* of the whole dataset */
    uint64_t decoded_bytes;
    bool samples_are_exact, decoded_bytes_are_exact;

    /* The remaining members describe only the samples that were read. */
    uint64_t samples_read, field_bytes;
    field_summary fields[SUMMARY_MAX_FIELDS];
    size_t field_count;
    uint64_t other_members;                  /* members whose field did not fit into `fields` */
    uint64_t groups_read, split_groups_read; /* of Parquet */
} dataset_summary;

/** Fill `result`, which must be zeroed, for a dataset of tar or JSON Lines whose discovery has
 * ended. Blocks while it reads. Returns 0 or a negative cause. Call dataset_summary_free() either
 * way. */
int dataset_summary_make(dataset_summary *result, local_io *io, sf_dataset *dataset,
                         sf_failure *failure);
/** Find or add a field. Sets *field to NULL if there are too many. Returns false if memory is
 * short.
 */
bool dataset_summary_field(dataset_summary *result, const char *name, field_summary **field);
void dataset_summary_free(dataset_summary *result);

#endif
