/* Hands the library's failures to the caller. */
#ifndef SF_BINDINGS_C_ERROR_H
#define SF_BINDINGS_C_ERROR_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"

/** Returns rc. If that is negative and `err` is not NULL, `failure` is copied to `err`. */
int sf_report(int rc, const sf_failure *failure, sf_error *err);

#endif
