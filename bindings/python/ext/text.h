/* Strings, errors and warnings as Python gets them.
 *
 * Python.h must come before any system header, so every file of the extension includes this one
 * first, through its own header. Throughout the extension the caller holds the GIL, and a function
 * that fails returns NULL or false with an exception set. */
#ifndef SF_BINDINGS_PYTHON_EXT_TEXT_H
#define SF_BINDINGS_PYTHON_EXT_TEXT_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>

/** shardfeed.Error. The module sets it when it is imported. */
extern PyObject *sf_py_error_type;

/** Returns a new str for people to read. Bytes that are not UTF-8 become escapes. */
PyObject *sf_py_message(const char *text);
/** Returns a new str for a key or a field's name, from which os.fsencode() gives the bytes back. */
PyObject *sf_py_name(const char *name);

/** Raise shardfeed.Error, and return NULL. */
PyObject *sf_py_raise(const char *text);
/** Send a warning to the "shardfeed" logger. */
bool sf_py_warn(const char *text);

#endif
