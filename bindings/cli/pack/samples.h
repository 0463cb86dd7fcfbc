/* Which files belong together. */
#ifndef SF_BINDINGS_CLI_PACK_SAMPLES_H
#define SF_BINDINGS_CLI_PACK_SAMPLES_H

#include "bindings/cli/pack/inputs.h"

typedef struct {
    pack_file *files; /* by field */
    uint32_t count;
    uint32_t label; /* the number of its class */
} pack_sample;

typedef struct {
    pack_sample *items; /* from malloc */
    size_t count;
} pack_samples;

/** Sort the inputs' files into samples, which come by key. Inputs that repeat each other's fields
 * are separate datasets, and come one after another. The caller frees the items in any case. */
int pack_samples_gather(pack_samples *samples, pack_inputs *inputs, sf_failure *failure);

bool pack_samples_share_key(const pack_sample *a, const pack_sample *b);

/** The first of a sample's files whose field the other has too, or else its count. */
uint32_t pack_sample_find_shared(const pack_sample *own, const pack_sample *other);

#endif
