/* Turns the keyword arguments of Feed(), which the package has checked, into sf_settings. */
#ifndef SF_BINDINGS_PYTHON_EXT_SETTINGS_H
#define SF_BINDINGS_PYTHON_EXT_SETTINGS_H

#include "bindings/python/ext/selection.h"

#include "bindings/c/settings.h"

/** It points into the arguments, which must outlive it. */
typedef struct {
    sf_settings settings;
    sf_token_settings tokens;
    sf_py_fields *fields; /* one for each dataset */
    sf_py_marks marks;
    sf_draft owned; /* only holds the arrays that the members above point to */
} sf_py_settings;

/** Call sf_py_settings_free() afterwards, on failure too. */
bool sf_py_settings_read(sf_py_settings *out, PyObject *args, PyObject *keywords);
void sf_py_settings_free(sf_py_settings *settings);

#endif
