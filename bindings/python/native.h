/* What the files of shardfeed._native share. _native.pyi describes the module. Functions that
 * return an object give NULL with an exception set if they fail. */
#ifndef SF_BINDINGS_PYTHON_NATIVE_H
#define SF_BINDINGS_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "bindings/c/internal.h"

extern PyType_Spec sf_py_feed_spec, sf_py_arena_spec;
extern PyObject *sf_py_error_type;

PyObject *sf_py_message(const char *text);
/** Raise shardfeed.Error, and return NULL. */
PyObject *sf_py_raise(const char *text);
/** Any name becomes a str, and os.fsencode() gives its bytes back. */
PyObject *sf_py_name(const char *name);

/** How samples become Python objects. */
typedef struct {
    const sf_stream_spec *stream;
    /* Two tuples: the names (str) and alternatives (bytes) of the fields; both empty for all. */
    PyObject *names, *alternatives;
} sf_py_selection;

typedef struct {
    PyObject *name; /* borrowed; NULL if it is the field's own */
    const char *extension;
    const uint8_t *data;
    size_t bytes;
} sf_py_field;

size_t sf_py_field_count(const sf_py_selection *selection, const sf_unpacked_sample *sample);
/** Returns false, with an exception set, if the field is missing or has a reserved name. */
bool sf_py_field_at(const sf_py_selection *selection, const sf_unpacked *batch,
                    const sf_unpacked_sample *sample, size_t index, sf_py_field *out);

/** Copy a batch into a dict of lists: "__key__", "__pad__" and one for each field, with None where
 * a sample lacks it. */
PyObject *sf_py_columns(const sf_py_selection *selection, const sf_unpacked *batch);

/** A Feed's selection, which lasts as long as the object. */
const sf_py_selection *sf_py_feed_selection(PyObject *feed);

#endif
