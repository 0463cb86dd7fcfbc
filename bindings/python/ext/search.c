#include "bindings/python/ext/search.h"

#include "bindings/python/ext/feed_object.h"

typedef struct {
    PyObject ob_base;
    sf_substitution search;
} search_object;

static bool add_gaps(sf_substitution *search, PyObject *gaps)
{
    Py_ssize_t count = PyTuple_Size(gaps);
    for (Py_ssize_t i = 0; i < count; i++) {
        unsigned long gap = PyLong_AsUnsignedLong(PyTuple_GetItem(gaps, i));
        if (gap >= search->split.batch_size || count > search->split.batch_size) {
            PyErr_SetString(PyExc_IndexError, "the batch has no such row");
            return false;
        }
        sf_substitution_add(search, (uint32_t)gap);
    }
    return true;
}

static PyObject *search_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *feed;
    PyObject *gaps;
    unsigned long long position;
    unsigned long long samples;
    if (!PyArg_ParseTuple(args, "OKKO!", &feed, &position, &samples, &PyTuple_Type, &gaps))
        return NULL;
    const sf_open_request *open = &((sf_py_feed *)feed)->client->open;
    search_object *self = (search_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    if (!sf_substitution_open(&self->search, &open->feed.split, position, samples,
                              open->stream.order.buckets))
        PyErr_NoMemory();
    else if (add_gaps(&self->search, gaps))
        return (PyObject *)self;
    Py_DECREF(self);
    return NULL;
}

static void search_dealloc(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    sf_substitution_close(&((search_object *)object)->search);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *search_candidate(PyObject *object, PyObject *unused)
{
    (void)unused;
    sf_substitution *search = &((search_object *)object)->search;
    sf_candidate candidate;
    if (sf_substitution_is_done(search) || !sf_substitution_candidate(search, &candidate))
        Py_RETURN_NONE;
    return Py_BuildValue("IiII", candidate.gap, candidate.step, candidate.rank, candidate.row);
}

static PyObject *search_settle(PyObject *object, PyObject *is_good)
{
    sf_substitution *search = &((search_object *)object)->search;
    if (sf_substitution_is_done(search))
        return PyErr_Format(PyExc_IndexError, "the search has no candidate");
    sf_substitution_settle(search, is_good == Py_None   ? SF_CANDIDATE_ABSENT
                                   : is_good == Py_True ? SF_CANDIDATE_GOOD
                                                        : SF_CANDIDATE_BAD);
    Py_RETURN_NONE;
}

static PyObject *search_tried(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyLong_FromUnsignedLong(((search_object *)object)->search.tried);
}

static PyMethodDef search_methods[] = {
    {"candidate", search_candidate, METH_NOARGS, NULL},
    {"settle", search_settle, METH_O, NULL},
    {"tried", search_tried, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot search_slots[] = {
    {Py_tp_new, search_new},
    {Py_tp_dealloc, search_dealloc},
    {Py_tp_methods, search_methods},
    {0},
};

PyType_Spec sf_py_search_spec = {
    .name = "shardfeed._native.Search",
    .basicsize = sizeof(search_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = search_slots,
};
