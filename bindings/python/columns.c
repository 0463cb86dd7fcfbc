#include "bindings/python/columns.h"

#include <string.h>

enum {
    /* Samples nearly always have the same fields in the same order. */
    REMEMBERED_COLUMNS = 16,
    /* Large fields are copied after all objects exist, while other threads may run. */
    LARGE_FIELD_BYTES = 16384,
    MOST_DEFERRED = 256,
};

typedef struct {
    PyObject *dict, *error;
    Py_ssize_t samples;
    struct {
        const char *name;
        PyObject *list; /* the dict's reference */
    } remembered[REMEMBERED_COLUMNS];
    size_t deferred_count;
    struct {
        char *to;
        sf_field from;
    } deferred[MOST_DEFERRED];
} table;

/* Any name becomes a str, and os.fsencode() gives its bytes back. */
static PyObject *decode_name(const char *name)
{
    return PyUnicode_DecodeUTF8(name, (Py_ssize_t)strlen(name), "surrogateescape");
}

/* Returns the dict's reference to a new list of None. */
static PyObject *add_column(table *t, PyObject *name)
{
    PyObject *list = name ? PyList_New(t->samples) : NULL;
    if (!list)
        return NULL;
    for (Py_ssize_t i = 0; i < t->samples; i++)
        PyList_SetItem(list, i, Py_NewRef(Py_None));
    int rc = PyDict_SetItem(t->dict, name, list);
    Py_DECREF(list);
    return rc < 0 ? NULL : list;
}

static PyObject *named_column(table *t, const char *text)
{
    PyObject *name = decode_name(text);
    PyObject *list = name ? PyDict_GetItemWithError(t->dict, name) : NULL;
    if (!list && !PyErr_Occurred())
        list = add_column(t, name);
    Py_XDECREF(name);
    return list;
}

static PyObject *field_column(table *t, const char *key, size_t index, const char *name)
{
    size_t slot = index % REMEMBERED_COLUMNS;
    if (t->remembered[slot].list && strcmp(t->remembered[slot].name, name) == 0)
        return t->remembered[slot].list;
    if (strcmp(name, "__key__") == 0 || strcmp(name, "__pad__") == 0)
        return PyErr_Format(t->error, "sample '%s' has a field named %s, which is reserved", key,
                            name);
    t->remembered[slot].name = name;
    return t->remembered[slot].list = named_column(t, name);
}

static void copy_deferred(table *t)
{
    if (t->deferred_count == 0)
        return;
    PyThreadState *thread = PyEval_SaveThread();
    for (size_t i = 0; i < t->deferred_count; i++)
        memcpy(t->deferred[i].to, t->deferred[i].from.data, t->deferred[i].from.bytes);
    PyEval_RestoreThread(thread);
    t->deferred_count = 0;
}

static int put(PyObject *list, size_t sample, PyObject *value)
{
    return value ? PyList_SetItem(list, (Py_ssize_t)sample, value) : -1;
}

static int put_field(table *t, PyObject *list, size_t sample, sf_field field)
{
    /* Replacing an object would free memory that a deferred copy still writes to. */
    if (PyList_GetItem(list, (Py_ssize_t)sample) != Py_None) {
        PyErr_Format(t->error, "a shard changed during the run: a sample has '%s' twice",
                     field.name);
        return -1;
    }
    bool large = field.bytes >= LARGE_FIELD_BYTES;
    PyObject *bytes = PyBytes_FromStringAndSize(large ? NULL : field.data, (Py_ssize_t)field.bytes);
    if (put(list, sample, bytes) < 0)
        return -1;
    if (large) {
        t->deferred[t->deferred_count].to = PyBytes_AsString(bytes);
        t->deferred[t->deferred_count++].from = field;
    }
    if (t->deferred_count == MOST_DEFERRED)
        copy_deferred(t);
    return 0;
}

static int fill(table *t, const sf_batch *batch)
{
    PyObject *keys = named_column(t, "__key__");
    PyObject *pads = keys ? named_column(t, "__pad__") : NULL;
    if (!pads)
        return -1;
    for (size_t sample = 0; sample < (size_t)t->samples; sample++) {
        const char *key = sf_batch_key(batch, sample);
        if (put(keys, sample, decode_name(key)) < 0 ||
            put(pads, sample, PyBool_FromLong(sf_batch_is_pad(batch, sample))) < 0)
            return -1;
        for (size_t i = 0; i < sf_batch_field_count(batch, sample); i++) {
            sf_field field = sf_batch_field(batch, sample, i);
            PyObject *list = field_column(t, key, i, field.name);
            if (!list || put_field(t, list, sample, field) < 0)
                return -1;
        }
    }
    copy_deferred(t);
    return 0;
}

PyObject *sf_columns_from_batch(const sf_batch *batch, PyObject *error)
{
    table t = {.dict = PyDict_New(), .error = error, .samples = (Py_ssize_t)sf_batch_size(batch)};
    if (t.dict && fill(&t, batch) < 0)
        Py_CLEAR(t.dict);
    return t.dict;
}
