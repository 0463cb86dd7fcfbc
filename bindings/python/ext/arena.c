#include "bindings/python/ext/arena.h"

#include "bindings/python/ext/feed_object.h"

#include <string.h>

static PyObject *arena_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *feed;
    int fd;
    if (!PyArg_ParseTuple(args, "Oi", &feed, &fd))
        return NULL;
    sf_py_arena *self = (sf_py_arena *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->feed = Py_NewRef(feed);
    self->selection = &((sf_py_feed *)feed)->selection;
    sf_failure failure;
    if (sf_mapping_open(&self->mapping, fd, false, &failure) == 0)
        return (PyObject *)self;
    Py_DECREF(self);
    return sf_py_raise(failure.text);
}

static void arena_dealloc(PyObject *object)
{
    sf_py_arena *self = (sf_py_arena *)object;
    PyTypeObject *type = Py_TYPE(object);
    sf_mapping_close(&self->mapping);
    Py_DECREF(self->feed);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *copy_field(const sf_py_selection *selection, const sf_unpacked *batch,
                            const sf_py_field *field, uint64_t epoch)
{
    PyObject *own_name = sf_py_own_name(field);
    PyObject *value =
        own_name ? sf_py_field_value(selection, batch, batch->samples, field, epoch) : NULL;
    PyObject *item =
        value ? PyTuple_Pack(3, field->name ? field->name : own_name, own_name, value) : NULL;
    Py_XDECREF(value);
    Py_XDECREF(own_name);
    return item;
}

/* Returns the image's bytes, None if there is no such field, or why the field is no file. */
static PyObject *copy_image(const sf_unpacked_field *image, bool copies_bytes)
{
    sf_failure failure;
    if (!image)
        Py_RETURN_NONE;
    if (sf_unpacked_check_file(image, &failure) < 0)
        return sf_py_message(failure.text);
    return PyBytes_FromStringAndSize((const char *)image->data,
                                     (Py_ssize_t)(copies_bytes ? image->bytes : 0));
}

static PyObject *copy_images(const sf_py_fields *fields, const sf_unpacked *batch,
                             bool copies_bytes)
{
    PyObject *images = PyTuple_New(fields->image_count);
    for (uint32_t i = 0; images && i < fields->image_count; i++) {
        PyObject *image = copy_image(
            sf_unpacked_find(batch, batch->samples, fields->images[i].alternatives), copies_bytes);
        if (!image || PyTuple_SetItem(images, i, image) < 0)
            Py_CLEAR(images);
    }
    return images;
}

/* Returns the tuple of Arena.sample() for the one sample of `batch`. */
static PyObject *copy_sample(const sf_py_selection *selection, const sf_unpacked *batch,
                             uint64_t epoch, bool copies_image)
{
    const sf_unpacked_sample *sample = batch->samples;
    const sf_py_fields *fields = sf_py_fields_of(selection, sample);
    size_t image_indexes[SF_MAX_VIEWS];
    for (uint32_t n = 0; n < fields->image_count; n++)
        image_indexes[n] = sf_py_image_index(fields, n, batch, sample);
    PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < sf_py_field_count(fields, sample); i++) {
        bool is_image = false;
        for (uint32_t n = 0; n < fields->image_count; n++)
            is_image |= image_indexes[n] == i;
        sf_py_field field;
        if (!sf_py_field_at(selection, fields, batch, sample, i, &field)) {
            Py_CLEAR(list);
        } else if (!is_image) {
            PyObject *item = copy_field(selection, batch, &field, epoch);
            if (!item || PyList_Append(list, item) < 0)
                Py_CLEAR(list);
            Py_XDECREF(item);
        }
    }
    if (!list)
        return NULL;
    const sf_descriptor *descriptor = &sample->descriptor;
    return Py_BuildValue("NNKINsNN", sf_py_name(batch->text + sample->key),
                         PyBool_FromLong(descriptor->pad), (unsigned long long)descriptor->position,
                         descriptor->shard, list, "", copy_images(fields, batch, copies_image),
                         PyBool_FromLong(sf_unpacked_is_row(sample)));
}

bool sf_py_descriptor_at(PyObject *descriptors, size_t index, sf_descriptor *out)
{
    if (index >= (size_t)PyBytes_Size(descriptors) / sizeof *out) {
        PyErr_Format(PyExc_IndexError, "the batch has no sample %zu", index);
        return false;
    }
    memcpy(out, PyBytes_AsString(descriptors) + index * sizeof *out, sizeof *out);
    return true;
}

static PyObject *arena_sample(PyObject *object, PyObject *args)
{
    const sf_py_arena *self = (sf_py_arena *)object;
    PyObject *descriptors;
    Py_ssize_t index;
    unsigned long long epoch;
    int copies_image = true;
    sf_descriptor descriptor;
    if (!PyArg_ParseTuple(args, "SnK|p", &descriptors, &index, &epoch, &copies_image) ||
        !sf_py_descriptor_at(descriptors, (size_t)index, &descriptor))
        return NULL;

    const sf_stream_spec *stream = self->selection->stream;
    sf_unpacked batch = {0};
    sf_failure failure;
    PyObject *sample;
    if (sf_unpack(&batch, stream, &self->mapping, &descriptor, 1, &failure) == 0)
        sample = copy_sample(self->selection, &batch, epoch, copies_image);
    else if (failure.error_class == SF_CLASS_DAMAGE && stream->skips_damage)
        sample = Py_BuildValue("sNKI[]N()O", "", PyBool_FromLong(descriptor.pad),
                               (unsigned long long)descriptor.position, descriptor.shard,
                               sf_py_message(failure.text), Py_False);
    else
        sample = sf_py_raise(failure.text);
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
    .basicsize = sizeof(sf_py_arena),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = arena_slots,
};
