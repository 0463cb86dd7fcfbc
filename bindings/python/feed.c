/* The Feed type. Its caller keeps the place as a value, (epoch, position, marks), and says at each
 * call where to go on from. So fetching ahead, or an interrupt, cannot move the caller's place.
 *
 * The loader lets one thread at a time use the connection. */
#include "bindings/python/native.h"
#include "runtime/state.h"

#include <stdlib.h>
#include <string.h>

#define MARKS_OFFSET offsetof(sf_place, anchor_epoch)

typedef struct {
    PyObject ob_base;
    sf_feed *feed;
    sf_client *client;
    PyObject *datasets; /* the argument, into which `settings` points */
    sf_py_settings settings;
    sf_py_selection selection;
    sf_place *scratch; /* used only with the GIL */
    size_t marks_bytes;
    sf_borrowed lent[SF_RING_MIN_SLOTS]; /* a queue */
    uint64_t lent_count, returned_count;
} feed_object;

const sf_py_selection *sf_py_feed_selection(PyObject *feed)
{
    return &((feed_object *)feed)->selection;
}

/* A handler's exception stays set, for open_feed() to pass on. */
static bool attend(const char *warning)
{
    PyGILState_STATE state = PyGILState_Ensure();
    bool goes_on = PyErr_CheckSignals() == 0 && (!warning || sf_py_warn(warning));
    PyGILState_Release(state);
    return goes_on;
}

static bool open_feed(feed_object *self, const sf_settings *settings)
{
    sf_error err;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_feed_open_attended(settings, attend, &self->feed, &err);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return !PyErr_Occurred() && sf_py_raise(err.message) != NULL;
    self->client = &self->feed->client;
    self->selection.stream = &self->client->open.stream;
    self->marks_bytes = sf_place_bytes(&self->selection.stream->places) - MARKS_OFFSET;
    self->scratch = malloc(MARKS_OFFSET + self->marks_bytes);
    return self->scratch || PyErr_NoMemory();
}

static PyObject *feed_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    feed_object *self = (feed_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    bool read = sf_py_settings_read(&self->settings, args, keywords);
    self->datasets =
        read && keywords ? Py_XNewRef(PyDict_GetItemString(keywords, "datasets")) : NULL;
    self->selection.fields = self->settings.fields;
    if (!read || !open_feed(self, &self->settings.settings))
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void return_batches(feed_object *self, uint64_t count)
{
    for (; count > 0 && self->returned_count < self->lent_count; count--)
        sf_borrowed_release(&self->lent[self->returned_count++ % SF_COUNT(self->lent)]);
}

static void feed_dealloc(PyObject *object)
{
    feed_object *self = (feed_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    return_batches(self, UINT64_MAX);
    sf_feed_close(self->feed);
    free(self->scratch);
    sf_py_settings_free(&self->settings);
    Py_XDECREF(self->datasets);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *feed_disconnect(PyObject *object, PyObject *unused)
{
    (void)unused;
    feed_object *self = (feed_object *)object;
    PyThreadState *thread = PyEval_SaveThread();
    return_batches(self, UINT64_MAX);
    sf_client_disconnect(self->client);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

/* Copy a place into self->scratch. */
static bool read_place(feed_object *self, PyObject *place)
{
    unsigned long long epoch;
    unsigned long long position;
    const char *marks;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(place, "KKy#", &epoch, &position, &marks, &bytes))
        return false;
    if ((size_t)bytes != self->marks_bytes)
        return sf_py_raise("the place is not of this feed") != NULL;
    self->scratch->epoch = epoch;
    self->scratch->position = position;
    memcpy((char *)self->scratch + MARKS_OFFSET, marks, self->marks_bytes);
    return true;
}

/* Places share their marks with `earlier`, which may be NULL, until a lane moves on. */
static PyObject *write_place(const feed_object *self, const sf_place *place, PyObject *earlier)
{
    const char *data = (const char *)place + MARKS_OFFSET;
    PyObject *marks = earlier ? PyTuple_GetItem(earlier, 2) : NULL;
    if (marks && memcmp(PyBytes_AsString(marks), data, self->marks_bytes) == 0)
        Py_INCREF(marks);
    else
        marks = PyBytes_FromStringAndSize(data, (Py_ssize_t)self->marks_bytes);
    return Py_BuildValue("KKN", (unsigned long long)place->epoch,
                         (unsigned long long)place->position, marks);
}

static PyObject *feed_place(PyObject *object, PyObject *unused)
{
    (void)unused;
    feed_object *self = (feed_object *)object;
    return write_place(self, self->client->place, NULL);
}

static PyObject *feed_moved(PyObject *object, PyObject *args)
{
    feed_object *self = (feed_object *)object;
    const sf_order_settings *order = &self->selection.stream->places;
    PyObject *place;
    unsigned long long epoch;
    if (!PyArg_ParseTuple(args, "O!K", &PyTuple_Type, &place, &epoch) || !read_place(self, place))
        return NULL;
    sf_failure failure;
    if (sf_place_check(order, epoch, 0, &failure) < 0)
        return sf_py_raise(failure.text);
    sf_place_move(self->scratch, order, epoch, 0);
    return write_place(self, self->scratch, place);
}

static PyObject *feed_go(PyObject *object, PyObject *place)
{
    feed_object *self = (feed_object *)object;
    if (!read_place(self, place))
        return NULL;
    sf_client_go(self->client, self->scratch);
    Py_RETURN_NONE;
}

static PyObject *lend(feed_object *self, const sf_borrowed *batch)
{
    self->lent[self->lent_count++ % SF_COUNT(self->lent)] = *batch;
    return Py_BuildValue("y#Ii", (const char *)batch->descriptors,
                         (Py_ssize_t)(batch->count * sizeof *batch->descriptors), batch->count,
                         batch->connection->arena_fd);
}

static PyObject *take(feed_object *self, PyObject *args, bool lending)
{
    PyObject *place;
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "O!I", &PyTuple_Type, &place, &timeout_ms) ||
        !read_place(self, place))
        return NULL;
    if (self->lent_count - self->returned_count == SF_COUNT(self->lent))
        return sf_py_raise("too many batches are borrowed");
    sf_client *client = self->client;
    sf_client_go(client, self->scratch);
    uint64_t skipped = client->skipped;
    sf_borrowed batch;
    sf_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = (lending ? sf_client_borrow : sf_client_next)(client, timeout_ms, &batch, &failure);
    PyEval_RestoreThread(thread);
    if (rc < 0)
        return sf_py_raise(failure.text);
    if (rc == SF_CLIENT_TIMEOUT)
        Py_RETURN_NONE;

    PyObject *content;
    if (rc == SF_CLIENT_END) {
        content = Py_NewRef(Py_None);
    } else if (lending) {
        content = lend(self, &batch);
    } else {
        content = sf_py_columns(&self->selection, &batch.unpacked);
        sf_borrowed_release(&batch);
    }
    if (!content)
        return NULL;
    return Py_BuildValue("NNK", content, write_place(self, client->place, place),
                         (unsigned long long)(client->skipped - skipped));
}

static PyObject *feed_copy(PyObject *object, PyObject *args)
{
    return take((feed_object *)object, args, false);
}

static PyObject *feed_borrow(PyObject *object, PyObject *args)
{
    return take((feed_object *)object, args, true);
}

static PyObject *feed_release(PyObject *object, PyObject *args)
{
    unsigned long long count;
    if (!PyArg_ParseTuple(args, "K", &count))
        return NULL;
    return_batches((feed_object *)object, count);
    Py_RETURN_NONE;
}

static PyObject *feed_has_batch(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(sf_client_has_batch(((feed_object *)object)->client));
}

static PyObject *report_wait(int rc, const sf_failure *failure)
{
    return rc < 0 ? sf_py_raise(failure->text) : PyBool_FromLong(rc == 0);
}

static PyObject *feed_seek_count(PyObject *object, PyObject *args)
{
    unsigned long long epoch;
    unsigned long long samples;
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "KKI", &epoch, &samples, &timeout_ms))
        return NULL;
    sf_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    int rc =
        sf_client_seek_count(((feed_object *)object)->client, epoch, samples, timeout_ms, &failure);
    PyEval_RestoreThread(thread);
    return report_wait(rc, &failure);
}

static PyObject *feed_survey(PyObject *object, PyObject *args)
{
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "I", &timeout_ms))
        return NULL;
    sf_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_client_survey(((feed_object *)object)->client, timeout_ms, &failure);
    PyEval_RestoreThread(thread);
    return report_wait(rc, &failure);
}

static PyObject *feed_count(PyObject *object, PyObject *args)
{
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "I", &timeout_ms))
        return NULL;
    uint64_t samples;
    sf_error err;
    PyThreadState *thread = PyEval_SaveThread();
    feed_object *self = (feed_object *)object;
    int rc = sf_feed_count(self->feed, timeout_ms, &samples, &err);
    PyEval_RestoreThread(thread);
    if (rc == SF_ETIMEOUT)
        Py_RETURN_NONE;
    if (rc == SF_ESETTING && self->client->surveyed)
        return Py_BuildValue("ON", Py_None, sf_py_message(err.message));
    return rc < 0 ? sf_py_raise(err.message) : Py_BuildValue("Ks", (unsigned long long)samples, "");
}

static PyObject *feed_share(PyObject *object, PyObject *args)
{
    const sf_feed *feed = ((feed_object *)object)->feed;
    const sf_weights *weights = &feed->client.open.stream.weights;
    uint32_t step;
    uint32_t dataset;
    if (!PyArg_ParseTuple(args, "II", &step, &dataset))
        return NULL;
    if (step >= weights->phases || dataset >= weights->sources)
        return PyErr_Format(PyExc_IndexError, "the mix has no such step or dataset");
    return PyFloat_FromDouble(sf_feed_share(feed, step, dataset));
}

static PyObject *feed_is_surveyed(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(((feed_object *)object)->client->surveyed);
}

static PyObject *feed_write_state(PyObject *object, PyObject *place)
{
    feed_object *self = (feed_object *)object;
    if (!read_place(self, place))
        return NULL;
    char *json;
    sf_failure failure;
    if (sf_state_write(self->selection.stream, &self->client->findings, self->scratch, &json,
                       &failure) < 0)
        return sf_py_raise(failure.text);
    PyObject *text = PyUnicode_FromString(json);
    free(json);
    return text;
}

static PyObject *feed_read_state(PyObject *object, PyObject *args)
{
    feed_object *self = (feed_object *)object;
    const char *json;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "s#", &json, &bytes))
        return NULL;
    sf_failure failure;
    if (sf_state_read(self->selection.stream, &self->client->findings, json, (size_t)bytes,
                      self->scratch, &failure) < 0)
        return sf_py_raise(failure.text);
    return write_place(self, self->scratch, NULL);
}

static PyObject *feed_shard(PyObject *object, PyObject *args)
{
    uint32_t shard;
    if (!PyArg_ParseTuple(args, "I", &shard))
        return NULL;
    return sf_py_message(sf_shard_label(sf_py_feed_selection(object)->stream, shard).text);
}

static PyObject *feed_warning(PyObject *object, PyObject *unused)
{
    (void)unused;
    const char *warning = sf_feed_warning(((feed_object *)object)->feed);
    return warning ? sf_py_message(warning) : Py_NewRef(Py_None);
}

static PyObject *feed_stats(PyObject *object, PyObject *unused)
{
    (void)unused;
    sf_stats stats = {.struct_size = sizeof stats};
    sf_error err;
    if (sf_feed_stats(((feed_object *)object)->feed, &stats, &err) < 0)
        return sf_py_raise(err.message);
#define COUNTER(name) #name, (unsigned long long)stats.name
#define PLAIN(name) #name, stats.name
    return Py_BuildValue("{sKsssKsKsKsKsKsKsdsKsKsKsKsKsdsdsdsdsdssss}", COUNTER(server_pid),
                         PLAIN(io), COUNTER(requests), COUNTER(retries), COUNTER(throttled),
                         COUNTER(requests_in_flight), COUNTER(request_limit),
                         COUNTER(bytes_fetched), PLAIN(bytes_per_second), COUNTER(bytes_direct),
                         COUNTER(bytes_from_cache), COUNTER(memory_bytes),
                         COUNTER(memory_limit_bytes), COUNTER(samples), PLAIN(samples_per_second),
                         PLAIN(network_seconds), PLAIN(worker_seconds), PLAIN(trainer_seconds),
                         PLAIN(waiting_share), PLAIN(bottleneck), PLAIN(verdict));
#undef PLAIN
#undef COUNTER
}

static PyObject *feed_note_doing(PyObject *object, PyObject *args)
{
    unsigned doing;
    if (!PyArg_ParseTuple(args, "I", &doing))
        return NULL;
    sf_client_note_doing(((feed_object *)object)->client, (sf_doing)(doing % SF_DOINGS));
    Py_RETURN_NONE;
}

static PyObject *feed_note_batch(PyObject *object, PyObject *args)
{
    unsigned long long samples;
    unsigned long long epoch;
    unsigned long long position;
    if (!PyArg_ParseTuple(args, "KKK", &samples, &epoch, &position))
        return NULL;
    sf_client_note_batch(((feed_object *)object)->client, samples, epoch, position);
    Py_RETURN_NONE;
}

static PyMethodDef feed_methods[] = {
    {"borrow", feed_borrow, METH_VARARGS, NULL},
    {"copy", feed_copy, METH_VARARGS, NULL},
    {"count", feed_count, METH_VARARGS, NULL},
    {"disconnect", feed_disconnect, METH_NOARGS, NULL},
    {"go", feed_go, METH_O, NULL},
    {"has_batch", feed_has_batch, METH_NOARGS, NULL},
    {"is_surveyed", feed_is_surveyed, METH_NOARGS, NULL},
    {"moved", feed_moved, METH_VARARGS, NULL},
    {"note_batch", feed_note_batch, METH_VARARGS, NULL},
    {"note_doing", feed_note_doing, METH_VARARGS, NULL},
    {"place", feed_place, METH_NOARGS, NULL},
    {"read_state", feed_read_state, METH_VARARGS, NULL},
    {"release", feed_release, METH_VARARGS, NULL},
    {"seek_count", feed_seek_count, METH_VARARGS, NULL},
    {"shard", feed_shard, METH_VARARGS, NULL},
    {"share", feed_share, METH_VARARGS, NULL},
    {"stats", feed_stats, METH_NOARGS, NULL},
    {"survey", feed_survey, METH_VARARGS, NULL},
    {"warning", feed_warning, METH_NOARGS, NULL},
    {"write_state", feed_write_state, METH_O, NULL},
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
    .basicsize = sizeof(feed_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = feed_slots,
};
