/* Counts a Parquet dataset's rows and measures its columns from footers, for shardfeed info. */
#ifndef SF_BINDINGS_CLI_COMMANDS_FOOTER_SUMMARY_H
#define SF_BINDINGS_CLI_COMMANDS_FOOTER_SUMMARY_H

#include "bindings/cli/commands/dataset_summary.h"

/** As dataset_summary_make(), for Parquet. The fields' sizes are those of the stored chunks, and
 * their smallest and largest sizes are not known. */
int footer_summary_make(dataset_summary *result, local_io *io, sf_dataset *dataset,
                        sf_failure *failure);

#endif
