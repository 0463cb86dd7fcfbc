/* Numbers classes by their folders, as torchvision's ImageFolder does. */
#ifndef SF_BINDINGS_CLI_PACK_CLASSES_H
#define SF_BINDINGS_CLI_PACK_CLASSES_H

#include "bindings/cli/pack/samples.h"

/** Set each sample's label, and fill the empty list `classes` with the class folders' names,
 * sorted. `folders` has all folders of the inputs, so that empty ones count too. Returns 0 or a
 * negative cause. The caller frees `classes` either way. */
int pack_classes_assign(pack_samples *samples, const sf_strings *folders, sf_strings *classes,
                        sf_failure *failure);

#endif
