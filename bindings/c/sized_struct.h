/* Public structs start with their struct_size and grow at the end, so that a program and the
 * library may be built from different versions of shardfeed.h. */
#ifndef SF_BINDINGS_C_SIZED_STRUCT_H
#define SF_BINDINGS_C_SIZED_STRUCT_H

#include "io/base/failure.h"

#include <stddef.h>

/** Copy a caller's struct into `own`. Members that the caller's version lacks become zero. Returns
 * SF_CAUSE_SETTING if it is shorter than min_bytes, or sets a member that this version lacks. */
int sf_struct_read(const void *given, size_t min_bytes, void *own, size_t own_bytes,
                   const char *type, sf_failure *failure);

#endif
