/* Whole batches as dicts of lists, for loaders that run no Python code on their samples. */
#ifndef SF_BINDINGS_PYTHON_EXT_COLUMNS_H
#define SF_BINDINGS_PYTHON_EXT_COLUMNS_H

#include "bindings/python/ext/selection.h"

/** Makes files memoryviews: of the arena where they can be, and otherwise of copies. */
typedef struct {
    PyObject *view; /* of the whole arena; NULL if nothing may be lent */
    const sf_mapping *arena;
} sf_py_lending;

/** Returns a dict with a list for each field. Files are copied into bytes if `lending` is NULL. */
PyObject *sf_py_columns(const sf_py_selection *selection, const sf_unpacked *batch, uint64_t epoch,
                        const sf_py_lending *lending);

#endif
