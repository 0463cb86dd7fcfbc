/* The two ways in which samples reach a writer. */
#ifndef SF_BINDINGS_CLI_PACK_SOURCES_H
#define SF_BINDINGS_CLI_PACK_SOURCES_H

#include "bindings/cli/pack/summary.h"
#include "bindings/cli/pack/writer.h"

#define PACK_NO_SEED UINT64_MAX

typedef struct {
    uint64_t seed;
    bool adds_classes, splits_at_last_dot;
} pack_options;

/** The files of folders and tars, gathered by their keys. */
int pack_gathered(pack_writer *writer, const sf_strings *paths, pack_options options,
                  pack_summary *summary, sf_failure *failure);

/** The samples of a tar that is in order already, as they come. */
int pack_streamed(pack_writer *writer, int fd, pack_summary *summary, sf_failure *failure);

#endif
