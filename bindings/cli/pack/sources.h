/* The two ways in which samples reach a writer. Files that belong to no sample are counted in
 * *left_out. */
#ifndef SF_BINDINGS_CLI_PACK_SOURCES_H
#define SF_BINDINGS_CLI_PACK_SOURCES_H

#include "bindings/cli/pack/writer.h"
#include "io/vector.h"

typedef struct {
    const uint64_t *seed; /* NULL: by key */
    bool adds_classes;
} pack_order;

/** The files of folders and tars, gathered by their keys. */
int pack_gathered(pack_writer *writer, const sf_strings *paths, pack_order order,
                  uint64_t *left_out, sf_failure *failure);

/** The samples of a tar that is in order already, as they come. */
int pack_streamed(pack_writer *writer, int fd, uint64_t *left_out, sf_failure *failure);

#endif
