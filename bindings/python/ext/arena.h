/* The Arena type: a mapping of the server's shared memory. Any process that has the descriptors of
 * a borrowed batch can read its samples there. */
#ifndef SF_BINDINGS_PYTHON_EXT_ARENA_H
#define SF_BINDINGS_PYTHON_EXT_ARENA_H

#include "bindings/python/ext/selection.h"

typedef struct {
    PyObject ob_base;
    PyObject *feed; /* owns `selection`, and may be disconnected */
    const sf_py_selection *selection;
    sf_mapping mapping;
} sf_py_arena;

extern PyType_Spec sf_py_arena_spec;

/** Copy out descriptor number `index` of a bytes object from Feed.descriptors(). */
bool sf_py_descriptor_at(PyObject *descriptors, size_t index, sf_descriptor *out);

#endif
