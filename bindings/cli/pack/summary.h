/* Collects what shardfeed pack reports at its end: warnings, and the classes. */
#ifndef SF_BINDINGS_CLI_PACK_SUMMARY_H
#define SF_BINDINGS_CLI_PACK_SUMMARY_H

#include "io/base/vector.h"
#include "io/formats/tar/tar.h"

/** How often something happened, and the name of the first file that it happened to. Starts zeroed.
 */
typedef struct {
    uint64_t count;
    char first[200];
} pack_tally;

typedef struct {
    pack_tally left_out; /* files that belong to no sample */
    pack_tally repeats;  /* samples with the same key as the sample before */
    sf_strings classes;  /* indexed by label; the summary's owner frees it */
} pack_summary;

void pack_tally_add(pack_tally *cases, const char *name, size_t bytes);

/** Print the warnings and the classes on stderr. */
void pack_summary_print(const pack_summary *summary);

#endif
