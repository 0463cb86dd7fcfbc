#include "bindings/python/ext/feed.h"

#include "bindings/python/ext/columns.h"
#include "bindings/python/ext/feed_batches.h"
#include "bindings/python/ext/feed_neighbors.h"
#include "bindings/python/ext/feed_position.h"
#include "bindings/python/ext/feed_reports.h"

#include "bindings/c/resume.h"

#include <stdlib.h>

/* If a signal handler raises, its exception stays set, and open_feed() passes it on. */
static bool on_wait(const char *warning)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool goes_on = PyErr_CheckSignals() == 0 && (!warning || sf_py_warn(warning));
    PyGILState_Release(state);
    return goes_on;
}

static bool adopt_feed(sf_py_feed *self, sf_feed *feed)
{
    self->feed = feed;
    self->client = &feed->client;
    self->selection.stream = &self->client->open.stream;
    self->scratch = malloc(sf_resume_point_bytes(&self->selection.stream->resume_order));
    return self->scratch || PyErr_NoMemory();
}

static bool open_feed(sf_py_feed *self, const sf_settings *settings)
{
    sf_error err;
    sf_feed *feed;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_feed_open_with_callback(settings, self->settings.tokens, on_wait, &feed, &err);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return !PyErr_Occurred() && sf_py_raise(err.message) != NULL;
    return adopt_feed(self, feed);
}

/* Returns an object that has its settings but no feed yet, or NULL. */
static sf_py_feed *allocate(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    sf_py_feed *self = (sf_py_feed *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    bool is_read = sf_py_settings_read(&self->settings, args, keywords) &&
                   (self->arguments = PyDict_Copy(keywords));
    self->selection.fields = self->settings.fields;
    self->selection.marks = self->settings.marks;
    if (!is_read)
        Py_CLEAR(self);
    return self;
}

static PyObject *feed_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    sf_py_feed *self = allocate(type, args, keywords);
    if (self && !open_feed(self, &self->settings.settings))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* Returns what sf_feed_order_for_state() does, with an exception set if that is negative. */
static int order_for_state(const sf_py_feed *self, PyObject *args, sf_order_settings *order)
{
    const char *json;
    Py_ssize_t bytes;
    sf_failure failure;
    if (!PyArg_ParseTuple(args, "s#", &json, &bytes))
        return -1;
    int rc = sf_feed_order_for_state(self->feed, json, (size_t)bytes, order, &failure);
    if (rc < 0)
        sf_py_raise(failure.text);
    return rc;
}

static PyObject *feed_has_order_of(PyObject *object, PyObject *args)
{
    sf_order_settings order;
    int rc = order_for_state((sf_py_feed *)object, args, &order);
    return rc < 0 ? NULL : PyBool_FromLong(rc == 0);
}

static PyObject *feed_reopen_for(PyObject *object, PyObject *args)
{
    sf_py_feed *self = (sf_py_feed *)object;
    sf_order_settings order;
    PyObject *empty = order_for_state(self, args, &order) < 0 ? NULL : PyTuple_New(0);
    sf_py_feed *next = empty ? allocate(Py_TYPE(object), empty, self->arguments) : NULL;
    Py_XDECREF(empty);
    if (!next)
        return NULL;
    sf_feed *feed = NULL;
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    int rc = sf_feed_reopen(self->feed, &order, &feed, &failure);
    sf_py_feed_end_wait(self, thread);
    if (rc != 0)
        sf_py_raise(failure.text);
    if (rc != 0 || !adopt_feed(next, feed))
        Py_CLEAR(next);
    return (PyObject *)next;
}

static void return_batches(sf_py_feed *self, uint64_t count)
{
    for (; count > 0 && self->returned_count < self->lent_count; count--)
        sf_borrowed_release(&self->lent[self->returned_count++ % SF_COUNT(self->lent)]);
}

static void feed_dealloc(PyObject *object)
{
    sf_py_feed *self = (sf_py_feed *)object;
    PyTypeObject *type = Py_TYPE(object);
    return_batches(self, UINT64_MAX);
    sf_feed_close(self->feed);
    free(self->scratch);
    sf_py_settings_free(&self->settings);
    Py_XDECREF(self->arguments);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *feed_disconnect(PyObject *object, PyObject *unused)
{
    (void)unused;
    sf_py_feed *self = (sf_py_feed *)object;
    return_batches(self, UINT64_MAX);
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    sf_feed_disconnect(self->feed);
    sf_py_feed_end_wait(self, thread);
    Py_RETURN_NONE;
}

static PyObject *take(sf_py_feed *self, PyObject *args, bool lending)
{
    PyObject *point;
    PyObject *view_of = Py_None;
    uint32_t timeout_ms;
    bool is_parsed =
        lending ? PyArg_ParseTuple(args, "O!I", &PyTuple_Type, &point, &timeout_ms)
                : PyArg_ParseTuple(args, "O!OI", &PyTuple_Type, &point, &view_of, &timeout_ms);
    if (!is_parsed || !sf_py_point_read(self, point))
        return NULL;
    if (self->lent_count - self->returned_count == SF_COUNT(self->lent))
        return sf_py_raise("too many batches are borrowed");
    sf_client *client = self->client;
    sf_client_go(client, self->scratch);
    uint64_t skipped = client->skipped;
    sf_borrowed borrowed;
    sf_batch *batch = NULL;
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    int rc = lending ? sf_client_borrow(client, timeout_ms, &borrowed, &failure)
                     : sf_feed_take(self->feed, timeout_ms, &batch, &failure);
    sf_py_feed_end_wait(self, thread);
    if (rc < 0)
        return sf_py_raise(failure.text);
    if (rc == SF_CLIENT_TIMEOUT)
        Py_RETURN_NONE;

    PyObject *content;
    if (rc == SF_CLIENT_END) {
        content = Py_NewRef(Py_None);
    } else if (lending) {
        content = sf_py_feed_lend(self, &borrowed);
    } else {
        content = view_of == Py_None ? sf_py_columns(&self->selection, &batch->unpacked,
                                                     batch->borrowed.epoch, NULL)
                                     : sf_py_lent_columns(self, batch, view_of);
        content = sf_py_with_bucket(self, content, sf_batch_bucket(batch));
        sf_batch_release(batch);
    }
    if (!content)
        return NULL;
    return Py_BuildValue("NNK", content, sf_py_point_write(self, client->point, point),
                         (unsigned long long)(client->skipped - skipped));
}

static PyObject *feed_copy(PyObject *object, PyObject *args)
{
    return take((sf_py_feed *)object, args, false);
}

static PyObject *feed_borrow(PyObject *object, PyObject *args)
{
    return take((sf_py_feed *)object, args, true);
}

static PyObject *feed_release(PyObject *object, PyObject *args)
{
    unsigned long long count;
    if (!PyArg_ParseTuple(args, "K", &count))
        return NULL;
    return_batches((sf_py_feed *)object, count);
    Py_RETURN_NONE;
}

static PyObject *feed_has_batch(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(sf_client_has_batch(((sf_py_feed *)object)->client));
}

static PyMethodDef feed_methods[] = {
    {"borrow", feed_borrow, METH_VARARGS, NULL},
    {"columns", sf_py_feed_columns, METH_VARARGS, NULL},
    {"copy", feed_copy, METH_VARARGS, NULL},
    {"count", sf_py_feed_count, METH_VARARGS, NULL},
    {"descriptors", sf_py_feed_descriptors, METH_VARARGS, NULL},
    {"disconnect", feed_disconnect, METH_NOARGS, NULL},
    {"discover", sf_py_feed_discover, METH_VARARGS, NULL},
    {"end_search", sf_py_feed_end_search, METH_O, NULL},
    {"epoch_start", sf_py_feed_epoch_start, METH_VARARGS, NULL},
    {"go", sf_py_feed_go, METH_O, NULL},
    {"has_batch", feed_has_batch, METH_NOARGS, NULL},
    {"has_order_of", feed_has_order_of, METH_VARARGS, NULL},
    {"is_discovered", sf_py_feed_is_discovered, METH_NOARGS, NULL},
    {"neighbor", sf_py_feed_neighbor, METH_VARARGS, NULL},
    {"note_batch", sf_py_feed_note_batch, METH_VARARGS, NULL},
    {"note_depth", sf_py_feed_note_depth, METH_VARARGS, NULL},
    {"note_activity", sf_py_feed_note_activity, METH_VARARGS, NULL},
    {"point", sf_py_feed_point, METH_NOARGS, NULL},
    {"read_state", sf_py_feed_read_state, METH_VARARGS, NULL},
    {"release", feed_release, METH_VARARGS, NULL},
    {"reopen_for", feed_reopen_for, METH_VARARGS, NULL},
    {"seek_count", sf_py_feed_seek_count, METH_VARARGS, NULL},
    {"shard", sf_py_feed_shard, METH_VARARGS, NULL},
    {"share", sf_py_feed_share, METH_VARARGS, NULL},
    {"stats", sf_py_feed_stats, METH_NOARGS, NULL},
    {"steps", sf_py_feed_steps, METH_VARARGS, NULL},
    {"warning", sf_py_feed_warning, METH_NOARGS, NULL},
    {"write_state", sf_py_feed_write_state, METH_O, NULL},
    {0},
};

static PyType_Slot feed_slots[] = {
    {Py_tp_new, feed_new},
    {Py_tp_dealloc, feed_dealloc},
    {Py_tp_methods, feed_methods},
    {0},
};

PyType_Spec sf_py_feed_spec = {
    .name = "shardfeed._native.Feed",
    .basicsize = sizeof(sf_py_feed),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = feed_slots,
};
