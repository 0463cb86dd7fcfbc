#include "bindings/python/ext/text.h"

#include <string.h>

PyObject *sf_py_error_type;

PyObject *sf_py_message(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *sf_py_raise(const char *text)
{
    PyObject *message = sf_py_message(text);
    if (message)
        PyErr_SetObject(sf_py_error_type, message);
    Py_XDECREF(message);
    return NULL;
}

bool sf_py_warn(const char *text)
{
    PyObject *logging = PyImport_ImportModule("logging");
    PyObject *log = logging ? PyObject_CallMethod(logging, "getLogger", "s", "shardfeed") : NULL;
    PyObject *result =
        log ? PyObject_CallMethod(log, "warning", "sN", "%s", sf_py_message(text)) : NULL;
    bool logged = result != NULL;
    Py_XDECREF(result);
    Py_XDECREF(log);
    Py_XDECREF(logging);
    return logged;
}

PyObject *sf_py_name(const char *name)
{
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape");
}
