#ifndef SF_BINDINGS_PYTHON_COLUMNS_H
#define SF_BINDINGS_PYTHON_COLUMNS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "bindings/c/shardfeed.h"

/** Copy a batch into a dict of lists: "__key__", "__pad__" and one for each field, with None where
 * a sample lacks it. Returns NULL with an exception set; `error` is the class for bad data. */
PyObject *sf_columns_from_batch(const sf_batch *batch, PyObject *error);

#endif
