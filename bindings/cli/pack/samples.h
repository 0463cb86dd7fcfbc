/* Groups the listed files into samples. */
#ifndef SF_BINDINGS_CLI_PACK_SAMPLES_H
#define SF_BINDINGS_CLI_PACK_SAMPLES_H

#include "bindings/cli/pack/inputs.h"

typedef struct {
    pack_file *files; /* borrowed from the inputs; sorted by field */
    uint32_t count;
    uint32_t label; /* the number of its class */
} pack_sample;

typedef struct {
    pack_sample *items; /* from malloc */
    size_t count;
} pack_samples;

/** Sort the inputs' files, and group them into samples in the order of their keys. If inputs repeat
 * each other's files, they are separate datasets, and their samples come input by input. Returns 0
 * or a negative cause. The caller frees `samples->items` either way. */
int pack_samples_gather(pack_samples *samples, pack_inputs *inputs, sf_failure *failure);

bool pack_samples_share_key(const pack_sample *a, const pack_sample *b);

/** Returns the index of the first file of `own` whose field `other` has too, or `own->count` if
 * they share no field. */
uint32_t pack_sample_find_shared(const pack_sample *own, const pack_sample *other);

#endif
