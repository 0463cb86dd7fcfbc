/* The Arena type: a mapping of the server's shared memory, from which any process that has the
 * descriptors of a borrowed batch can copy its samples. */
#include "bindings/python/ext/native.h"

#include <string.h>

typedef struct {
    PyObject ob_base;
    PyObject *feed; /* for its selection; it may be closed */
    sf_mapping mapping;
} arena_object;

static PyObject *arena_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *feed;
    int fd;
    if (!PyArg_ParseTuple(args, "Oi", &feed, &fd))
        return NULL;
    arena_object *self = (arena_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->feed = Py_NewRef(feed);
    sf_failure failure;
    if (sf_mapping_open(&self->mapping, fd, false, &failure) == 0)
        return (PyObject *)self;
    Py_DECREF(self);
    return sf_py_raise(failure.text);
}

static void arena_dealloc(PyObject *object)
{
    arena_object *self = (arena_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    sf_mapping_close(&self->mapping);
    Py_DECREF(self->feed);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *copy_field(const sf_py_selection *selection, const sf_unpacked_sample *sample,
                            const sf_py_field *field, uint64_t epoch)
{
    PyObject *extension = sf_py_name(field->extension);
    if (!extension)
        return NULL;
    PyObject *value =
        field->data ? PyBytes_FromStringAndSize((const char *)field->data, (Py_ssize_t)field->bytes)
                    : sf_py_fact(selection, sample, field, epoch);
    PyObject *item = Py_BuildValue("OON", field->name ? field->name : extension, extension, value);
    Py_DECREF(extension);
    return item;
}

static PyObject *copy_fields(const sf_py_selection *selection, const sf_unpacked *batch,
                             uint64_t epoch)
{
    const sf_py_fields *fields = sf_py_fields_of(selection, batch->samples);
    size_t count = sf_py_field_count(fields, batch->samples);
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        sf_py_field field;
        PyObject *item = sf_py_field_at(selection, fields, batch, batch->samples, i, &field)
                             ? copy_field(selection, batch->samples, &field, epoch)
                             : NULL;
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *arena_sample(PyObject *object, PyObject *args)
{
    arena_object *self = (arena_object *)object;
    const char *descriptors;
    Py_ssize_t bytes;
    Py_ssize_t index;
    unsigned long long epoch;
    sf_descriptor descriptor;
    if (!PyArg_ParseTuple(args, "y#nK", &descriptors, &bytes, &index, &epoch))
        return NULL;
    if (index < 0 || (size_t)index >= (size_t)bytes / sizeof descriptor)
        return PyErr_Format(PyExc_IndexError, "the batch has no sample %zd", index);
    memcpy(&descriptor, descriptors + (size_t)index * sizeof descriptor, sizeof descriptor);

    const sf_py_selection *selection = sf_py_feed_selection(self->feed);
    sf_unpacked batch = {0};
    sf_failure failure;
    int rc = sf_unpack(&batch, selection->stream, &self->mapping, &descriptor, 1, &failure);
    bool is_skipped =
        rc < 0 && failure.error_class == SF_CLASS_DAMAGE && selection->stream->skips_damage;
    PyObject *fields = is_skipped ? PyList_New(0)
                       : rc < 0   ? sf_py_raise(failure.text)
                                  : copy_fields(selection, &batch, epoch);
    PyObject *sample = NULL;
    if (fields)
        sample =
            Py_BuildValue("NNKINN", sf_py_name(is_skipped ? "" : batch.text + batch.samples->key),
                          PyBool_FromLong(descriptor.pad), (unsigned long long)descriptor.position,
                          descriptor.shard, fields, sf_py_message(is_skipped ? failure.text : ""));
    sf_unpacked_free(&batch);
    return sample;
}

static PyMethodDef arena_methods[] = {
    {"sample", arena_sample, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot arena_slots[] = {
    {Py_tp_new, arena_new},
    {Py_tp_dealloc, arena_dealloc},
    {Py_tp_methods, arena_methods},
    {0},
};

PyType_Spec sf_py_arena_spec = {
    .name = "shardfeed._native.Arena",
    .basicsize = sizeof(arena_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = arena_slots,
};
