/* Numbers classes by their folders, as torchvision's ImageFolder does. */
#ifndef SF_BINDINGS_CLI_PACK_CLASSES_H
#define SF_BINDINGS_CLI_PACK_CLASSES_H

#include "bindings/cli/pack/samples.h"

/** Set the samples' labels, and fill the empty list `classes` with the folders' names. */
int pack_classes_assign(pack_samples *samples, const sf_strings *folders, sf_strings *classes,
                        sf_failure *failure);

#endif
