/* The end of a batch that never reached the caller. */
#ifndef SF_BINDINGS_C_BATCH_H
#define SF_BINDINGS_C_BATCH_H

#include "bindings/c/handles.h"

/** Free a batch whose slot has been given back already. `batch` may be NULL. */
void sf_batch_free(sf_batch *batch);

#endif
