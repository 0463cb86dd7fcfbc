/* What a run tells its user beside the shards. */
#ifndef SF_BINDINGS_CLI_PACK_SUMMARY_H
#define SF_BINDINGS_CLI_PACK_SUMMARY_H

#include "io/base/vector.h"
#include "io/formats/tar/tar.h"

/** All zero is nothing. */
typedef struct {
    uint64_t count;
    char first[200];
} pack_cases;

typedef struct {
    pack_cases left_out; /* files that belong to no sample */
    pack_cases repeats;  /* keys that are those of the sample before */
    sf_strings classes;  /* by their numbers */
} pack_summary;

void pack_cases_add(pack_cases *cases, const char *name, size_t bytes);

/** Print the warnings and the classes on stderr. */
void pack_summary_tell(const pack_summary *summary);

#endif
