/* Whole batches as dicts of lists, for loaders that run no Python code on their samples. */
#ifndef SF_BINDINGS_PYTHON_EXT_COLUMNS_H
#define SF_BINDINGS_PYTHON_EXT_COLUMNS_H

#include "bindings/python/ext/selection.h"

/** Copy a batch into a new dict of lists: "__key__", "__pad__" and one for each field, with None
 * where a sample lacks the field. Releases the GIL while it copies large fields. */
PyObject *sf_py_columns(const sf_py_selection *selection, const sf_unpacked *batch, uint64_t epoch);

#endif
