#include "bindings/python/ext/tokens/packer.h"

#include "bindings/python/ext/feed_position.h"
#include "runtime/tokens/supply.h"

typedef struct {
    PyObject ob_base;
    sf_py_feed *feed;
    sf_packer packer;
    const char **fields; /* each dataset's first */
} packer_object;

static PyObject *packer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *feed;
    int keeps_whole;
    sf_packer packer = {0};
    if (!PyArg_ParseTuple(args, "OpLKK", &feed, &keeps_whole, &packer.packing.eos,
                          &packer.ahead_tokens, &packer.task_tokens))
        return NULL;
    packer_object *self = (packer_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->feed = (sf_py_feed *)Py_NewRef(feed);
    self->packer = packer;
    self->packer.packing.keeps_whole = keeps_whole;
    self->packer.client = self->feed->client;
    const sf_py_selection *selection = &self->feed->selection;
    self->fields = (const char **)calloc(selection->stream->dataset_count, sizeof *self->fields);
    if (!self->fields) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    for (uint32_t i = 0; i < selection->stream->dataset_count; i++)
        self->fields[i] = selection->fields[i].count ? *selection->fields[i].alternatives : "";
    return (PyObject *)self;
}

static void packer_dealloc(PyObject *object)
{
    packer_object *self = (packer_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    sf_packer_close(&self->packer);
    free((void *)self->fields);
    Py_DECREF(self->feed);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *packer_go(PyObject *object, PyObject *args)
{
    packer_object *self = (packer_object *)object;
    PyObject *given;
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "O!I", &PyTuple_Type, &given, &timeout_ms) ||
        !sf_py_point_read(self->feed, given))
        return NULL;
    sf_client_go(self->feed->client, self->feed->scratch);
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self->feed);
    int rc = sf_packer_go(&self->packer, timeout_ms, &failure);
    sf_py_feed_end_wait(self->feed, thread);
    if (rc != 0)
        return rc < 0 ? sf_py_raise(failure.text) : Py_NewRef(Py_None);
    return Py_BuildValue("(K)", (unsigned long long)sf_packer_backlog(&self->packer));
}

static PyObject *packer_borrow(PyObject *object, PyObject *args)
{
    packer_object *self = (packer_object *)object;
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "I", &timeout_ms))
        return NULL;
    if (self->feed->lent_count - self->feed->returned_count == SF_COUNT(self->feed->lent))
        return sf_py_raise("too many batches are borrowed");
    sf_borrowed batch;
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self->feed);
    int rc = sf_packer_borrow(&self->packer, timeout_ms, &batch, &failure);
    sf_py_feed_end_wait(self->feed, thread);
    if (rc != 0)
        return rc < 0 ? sf_py_raise(failure.text) : Py_NewRef(Py_None);
    return Py_BuildValue(
        "NN", sf_py_feed_lend(self->feed, &batch),
        PyBytes_FromStringAndSize((const char *)batch.descriptors,
                                  (Py_ssize_t)(batch.count * sizeof *batch.descriptors)));
}

static void note_skipped(void *list, const sf_failure *why)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *text = sf_py_message(why->text);
    if (!text || PyList_Append(list, text) < 0)
        PyErr_Clear();
    Py_XDECREF(text);
    PyGILState_Release(state);
}

static bool fits_batch(const sf_token_supply *supply, size_t id_bytes, size_t length_bytes,
                       uint32_t documents)
{
    uint64_t ids = 0;
    for (size_t i = 0; i < length_bytes / sizeof *supply->lengths; i++)
        ids += supply->lengths[i];
    return length_bytes == documents * sizeof *supply->lengths &&
           id_bytes == ids * sizeof *supply->ids;
}

static PyObject *packer_supply(PyObject *object, PyObject *args)
{
    packer_object *self = (packer_object *)object;
    sf_py_feed *feed = self->feed;
    sf_token_supply supply = {.skipped = note_skipped};
    Py_ssize_t id_bytes = 0;
    Py_ssize_t length_bytes = 0;
    if (!PyArg_ParseTuple(args, "|y#y#", &supply.ids, &id_bytes, &supply.lengths, &length_bytes))
        return NULL;
    const sf_borrowed *batch = &feed->lent[feed->returned_count % SF_COUNT(feed->lent)];
    supply.fields = supply.lengths ? NULL : self->fields;
    if (feed->returned_count == feed->lent_count ||
        (supply.lengths &&
         !fits_batch(&supply, (size_t)id_bytes, (size_t)length_bytes, batch->count)))
        return sf_py_raise("the tokens are not those of the oldest borrowed batch");
    PyObject *skipped = supply.owner = PyList_New(0);
    if (!skipped)
        return NULL;
    sf_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_packer_supply(&self->packer, batch, &supply, &failure);
    PyEval_RestoreThread(thread);
    if (rc == 0)
        return skipped;
    Py_DECREF(skipped);
    return sf_py_raise(failure.text);
}

static PyObject *packer_rows(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyLong_FromUnsignedLong(sf_packer_rows(&((packer_object *)object)->packer));
}

static PyObject *packer_fill(PyObject *object, PyObject *args)
{
    packer_object *self = (packer_object *)object;
    PyObject *addresses[3];
    if (!PyArg_ParseTuple(args, "OOO", &addresses[0], &addresses[1], &addresses[2]))
        return NULL;
    const sf_sequence_row out = {PyLong_AsVoidPtr(addresses[0]), PyLong_AsVoidPtr(addresses[1]),
                                 PyLong_AsVoidPtr(addresses[2])};
    if (PyErr_Occurred())
        return NULL;
    sf_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_packer_fill(&self->packer, out, &failure);
    PyEval_RestoreThread(thread);
    if (rc <= 0)
        return rc < 0 ? sf_py_raise(failure.text) : Py_NewRef(Py_None);
    unsigned long long skipped = self->packer.skipped;
    self->packer.skipped = 0;
    return Py_BuildValue("NK", sf_py_point_write(self->feed, self->packer.point, NULL), skipped);
}

static PyMethodDef packer_methods[] = {
    {"borrow", packer_borrow, METH_VARARGS, NULL}, {"fill", packer_fill, METH_VARARGS, NULL},
    {"go", packer_go, METH_VARARGS, NULL},         {"rows", packer_rows, METH_NOARGS, NULL},
    {"supply", packer_supply, METH_VARARGS, NULL}, {0},
};

static PyType_Slot packer_slots[] = {
    {Py_tp_new, packer_new},
    {Py_tp_dealloc, packer_dealloc},
    {Py_tp_methods, packer_methods},
    {0},
};

PyType_Spec sf_py_packer_spec = {
    .name = "shardfeed._native.Packer",
    .basicsize = sizeof(packer_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = packer_slots,
};
