/* Packs the files of folders and tars, which may come in any order. */
#ifndef SF_BINDINGS_CLI_PACK_GATHERED_H
#define SF_BINDINGS_CLI_PACK_GATHERED_H

#include "bindings/cli/pack/summary.h"
#include "bindings/cli/pack/writer.h"

#define PACK_NO_SEED UINT64_MAX

typedef struct {
    uint64_t seed; /* of the shuffle, or PACK_NO_SEED to store the samples sorted by key */
    bool adds_classes, splits_at_last_dot;
} pack_options;

/** List the files in `paths`, group them into samples by their keys, and write those. Returns 0 or
 * a negative cause. The caller finishes the writer and frees the summary's classes either way. */
int pack_gathered(pack_writer *writer, const sf_strings *paths, pack_options options,
                  pack_summary *summary, sf_failure *failure);

#endif
