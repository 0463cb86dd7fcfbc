/* Packs a tar whose samples are already whole, in one pass, so that it may come from a pipe. */
#ifndef SF_BINDINGS_CLI_PACK_STREAMED_H
#define SF_BINDINGS_CLI_PACK_STREAMED_H

#include "bindings/cli/pack/summary.h"
#include "bindings/cli/pack/writer.h"

/** Write the samples from `fd` in their order. Returns 0 or a negative cause. The caller finishes
 * the writer either way, and `fd` stays open. */
int pack_streamed(pack_writer *writer, int fd, pack_summary *summary, sf_failure *failure);

#endif
