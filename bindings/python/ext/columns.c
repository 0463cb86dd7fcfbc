#include "bindings/python/ext/columns.h"

#include <string.h>

enum {
    /* Samples nearly always have the same fields in the same order. */
    REMEMBERED_COLUMNS = 256,
    /* Large fields are copied together afterwards, with the GIL released. */
    LARGE_FIELD_BYTES = 16384,
    MAX_DEFERRED = 256,
};

typedef struct {
    PyObject *dict;
    Py_ssize_t samples;
    const sf_py_lending *lending;
    struct {
        const char *name;
        size_t name_bytes;
        PyObject *list; /* borrowed from the dict */
    } remembered[REMEMBERED_COLUMNS];
    size_t deferred_count;
    struct {
        char *to;
        const uint8_t *from;
        size_t bytes;
    } deferred[MAX_DEFERRED];
} table;

/* Adds a column full of None, and returns its list, which the dict owns. */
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

/* Returns the column's list, which the dict owns. Steals the reference to `name`. */
static PyObject *named_column(table *t, PyObject *name)
{
    PyObject *list = name ? PyDict_GetItemWithError(t->dict, name) : NULL;
    if (!list && !PyErr_Occurred())
        list = add_column(t, name);
    Py_XDECREF(name);
    return list;
}

static PyObject *field_column(table *t, size_t index, const sf_py_field *field)
{
    if (field->name)
        return named_column(t, Py_NewRef(field->name));
    size_t slot = index % REMEMBERED_COLUMNS;
    if (t->remembered[slot].list && t->remembered[slot].name_bytes == field->own_name_bytes &&
        memcmp(t->remembered[slot].name, field->own_name, field->own_name_bytes) == 0)
        return t->remembered[slot].list;
    t->remembered[slot].name = field->own_name;
    t->remembered[slot].name_bytes = field->own_name_bytes;
    return t->remembered[slot].list = named_column(t, sf_py_own_name(field));
}

static void copy_deferred(table *t)
{
    if (t->deferred_count == 0)
        return;
    PyThreadState *thread = PyEval_SaveThread();
    for (size_t i = 0; i < t->deferred_count; i++)
        memcpy(t->deferred[i].to, t->deferred[i].from, t->deferred[i].bytes);
    PyEval_RestoreThread(thread);
    t->deferred_count = 0;
}

static int put(PyObject *list, size_t sample, PyObject *value)
{
    return value ? PyList_SetItem(list, (Py_ssize_t)sample, value) : -1;
}

static bool is_file(const sf_unpacked_field *field)
{
    sf_value_view value;
    return field && (!field->is_typed ||
                     (sf_unpacked_value(field, &value) &&
                      (value.head.kind == SF_VALUE_BYTES || value.head.kind == SF_VALUE_MEDIA)));
}

/* A pad may be a substitute from another batch, which the loan does not cover. */
static PyObject *view_file(const sf_py_lending *lending, const sf_unpacked_field *field,
                           bool is_pad)
{
    uintptr_t offset = (uintptr_t)field->data - (uintptr_t)lending->arena->data;
    if (lending->view && !is_pad && offset < lending->arena->bytes)
        return PySequence_GetSlice(lending->view, (Py_ssize_t)offset,
                                   (Py_ssize_t)(offset + field->bytes));
    PyObject *copy = PyBytes_FromStringAndSize((const char *)field->data, (Py_ssize_t)field->bytes);
    PyObject *view = copy ? PyMemoryView_FromObject(copy) : NULL;
    Py_XDECREF(copy);
    return view;
}

static int put_later(table *t, PyObject *list, size_t sample, const sf_unpacked_field *field)
{
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)field->bytes);
    if (put(list, sample, bytes) < 0)
        return -1;
    t->deferred[t->deferred_count].to = PyBytes_AsString(bytes);
    t->deferred[t->deferred_count].from = field->data;
    t->deferred[t->deferred_count++].bytes = field->bytes;
    if (t->deferred_count == MAX_DEFERRED)
        copy_deferred(t);
    return 0;
}

/* Parquet may have two columns of one name, and then the last counts. */
static bool may_put(table *t, PyObject *list, size_t sample, const sf_py_field *field)
{
    if (PyList_GetItem(list, (Py_ssize_t)sample) == Py_None)
        return true;
    if (field->stored && field->stored->is_typed) {
        copy_deferred(t); /* since one of them may write to the object that is replaced */
        return true;
    }
    PyErr_Format(sf_py_error_type, "a shard changed during the run: a sample has '%s' twice",
                 field->own_name);
    return false;
}

static int fill(table *t, const sf_py_selection *selection, const sf_unpacked *batch,
                uint64_t epoch)
{
    PyObject *keys = named_column(t, sf_py_name("__key__"));
    PyObject *pads = keys ? named_column(t, sf_py_name("__pad__")) : NULL;
    if (!pads)
        return -1;
    for (size_t row = 0; row < batch->sample_count; row++) {
        const sf_unpacked_sample *sample = &batch->samples[row];
        if (put(keys, row, sf_py_name(batch->text + sample->key)) < 0 ||
            put(pads, row, PyBool_FromLong(sample->descriptor.pad)) < 0)
            return -1;
        const sf_py_fields *fields = sf_py_fields_of(selection, sample);
        for (size_t i = 0; i < sf_py_field_count(fields, sample); i++) {
            sf_py_field field;
            PyObject *list = sf_py_field_at(selection, fields, batch, sample, i, &field)
                                 ? field_column(t, i, &field)
                                 : NULL;
            if (!list || !may_put(t, list, row, &field))
                return -1;
            const sf_unpacked_field *stored = field.stored;
            int rc;
            if (t->lending && is_file(stored))
                rc = put(list, row, view_file(t->lending, stored, sample->descriptor.pad));
            else if (stored && stored->bytes >= LARGE_FIELD_BYTES && is_file(stored))
                rc = put_later(t, list, row, stored);
            else
                rc = put(list, row, sf_py_field_value(selection, batch, sample, &field, epoch));
            if (rc < 0)
                return -1;
        }
    }
    copy_deferred(t);
    return 0;
}

PyObject *sf_py_columns(const sf_py_selection *selection, const sf_unpacked *batch, uint64_t epoch,
                        const sf_py_lending *lending)
{
    table t = {
        .dict = PyDict_New(), .lending = lending, .samples = (Py_ssize_t)batch->sample_count};
    if (t.dict && fill(&t, selection, batch, epoch) < 0)
        Py_CLEAR(t.dict);
    return t.dict;
}
