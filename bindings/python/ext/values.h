/* Turns a row's packed values into Python's. */
#ifndef SF_BINDINGS_PYTHON_EXT_VALUES_H
#define SF_BINDINGS_PYTHON_EXT_VALUES_H

#include "bindings/python/ext/text.h"

#include "runtime/client/unpack.h"

/** What later stages need to know about a value. Each is a borrowed class, or NULL. */
typedef struct {
    PyObject *list_type;  /* is called on each list */
    PyObject *media_type; /* is called on each media file, and on each value that holds one */
} sf_py_marks;

/** Returns a new reference. It stays in bounds even if the value is overwritten meanwhile. It may
 * run Python code, and fail with any exception. */
PyObject *sf_py_value(const sf_value_view *value, sf_py_marks marks);

#endif
