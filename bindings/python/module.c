/* shardfeed._native: shardfeed.h for the package. _native.pyi describes it. */
#include "bindings/python/columns.h"

#include <stdlib.h>
#include <string.h>

static PyObject *error_type;

typedef struct {
    PyObject ob_base;
    sf_feed *feed;
    bool busy;    /* a thread is using the feed without the GIL */
    bool closing; /* and should close it when it is back */
} feed_object;

static PyObject *decode_message(const char *text)
{
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

static PyObject *raise_error(const sf_error *err)
{
    PyObject *message = decode_message(err->message);
    if (message)
        PyErr_SetObject(error_type, message);
    Py_XDECREF(message);
    return NULL;
}

static bool is_usable(const feed_object *self)
{
    if (self->feed && !self->busy)
        return true;
    PyErr_SetString(error_type, self->feed && !self->closing
                                    ? "the loader is in use by another thread"
                                    : "the loader is closed");
    return false;
}

static void close_feed(feed_object *self)
{
    sf_feed *feed = self->feed;
    self->feed = NULL;
    PyThreadState *thread = PyEval_SaveThread();
    sf_feed_close(feed);
    PyEval_RestoreThread(thread);
}

static void end_use(feed_object *self)
{
    self->busy = false;
    if (self->closing)
        close_feed(self);
}

/* The strings of a tuple of bytes, in an array from PyMem_Malloc. */
static const char **borrow_strings(PyObject *tuple, size_t *count)
{
    *count = (size_t)PyTuple_Size(tuple);
    const char **strings = PyMem_Malloc((*count + 1) * sizeof *strings);
    if (!strings)
        PyErr_NoMemory();
    for (size_t i = 0; strings && i < *count; i++) {
        strings[i] = PyBytes_AsString(PyTuple_GetItem(tuple, (Py_ssize_t)i));
        if (!strings[i]) {
            PyMem_Free(strings);
            return NULL;
        }
    }
    return strings;
}

static PyObject *feed_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"urls",
                            "headers",
                            "batch_size",
                            "rank",
                            "world_size",
                            "tail",
                            "seed",
                            "shuffle",
                            "lanes",
                            "piece_bytes",
                            "epoch_size",
                            "memory_bytes",
                            "max_requests",
                            "stall_timeout_ms",
                            "retry_timeout_ms",
                            "server_program",
                            NULL};
    sf_settings s = {.struct_size = sizeof s};
    PyObject *url_tuple;
    PyObject *header_tuple;
    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "O!O!IIIIKIIKKKIIIy", names, &PyTuple_Type, &url_tuple, &PyTuple_Type,
            &header_tuple, &s.batch_size, &s.rank, &s.world_size, &s.tail, &s.seed, &s.shuffle,
            &s.lanes, &s.piece_bytes, &s.epoch_size, &s.memory_bytes, &s.max_requests,
            &s.stall_timeout_ms, &s.retry_timeout_ms, &s.server_program))
        return NULL;
    const char **urls = borrow_strings(url_tuple, &s.url_count);
    const char **headers = urls ? borrow_strings(header_tuple, &s.header_count) : NULL;
    feed_object *self = headers ? (feed_object *)PyType_GenericAlloc(type, 0) : NULL;
    if (self) {
        s.urls = urls;
        s.headers = headers;
        sf_error err;
        PyThreadState *thread = PyEval_SaveThread();
        int rc = sf_feed_open(&s, &self->feed, &err);
        PyEval_RestoreThread(thread);
        if (rc < 0) {
            Py_CLEAR(self);
            raise_error(&err);
        }
    }
    PyMem_Free(headers);
    PyMem_Free(urls);
    return (PyObject *)self;
}

static void feed_dealloc(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    sf_feed_close(((feed_object *)object)->feed);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *feed_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    feed_object *self = (feed_object *)object;
    self->closing = true;
    if (!self->busy)
        close_feed(self);
    Py_RETURN_NONE;
}

static PyObject *feed_next(PyObject *object, PyObject *argument)
{
    feed_object *self = (feed_object *)object;
    uint32_t timeout_ms = (uint32_t)PyLong_AsUnsignedLong(argument);
    if (PyErr_Occurred() || !is_usable(self))
        return NULL;
    sf_batch *batch;
    sf_error err;
    self->busy = true;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_feed_next(self->feed, timeout_ms, &batch, &err);
    PyEval_RestoreThread(thread);
    PyObject *result = NULL;
    if (rc == 0) {
        result = sf_columns_from_batch(batch, error_type);
        sf_batch_release(batch);
    } else if (rc == SF_END || rc == SF_ETIMEOUT) {
        result = Py_NewRef(Py_None);
    } else {
        raise_error(&err);
    }
    end_use(self);
    return result;
}

static PyObject *feed_seek(PyObject *object, PyObject *args)
{
    feed_object *self = (feed_object *)object;
    unsigned long long epoch;
    unsigned long long position;
    if (!PyArg_ParseTuple(args, "KK", &epoch, &position) || !is_usable(self))
        return NULL;
    sf_error err;
    if (sf_feed_seek(self->feed, epoch, position, &err) < 0)
        return raise_error(&err);
    Py_RETURN_NONE;
}

static PyObject *feed_epoch(PyObject *object, PyObject *unused)
{
    (void)unused;
    feed_object *self = (feed_object *)object;
    return is_usable(self) ? PyLong_FromUnsignedLongLong(sf_feed_epoch(self->feed)) : NULL;
}

static PyObject *feed_warning(PyObject *object, PyObject *unused)
{
    (void)unused;
    feed_object *self = (feed_object *)object;
    const char *warning = self->feed && !self->busy ? sf_feed_warning(self->feed) : NULL;
    return warning ? decode_message(warning) : Py_NewRef(Py_None);
}

static PyObject *feed_stats(PyObject *object, PyObject *unused)
{
    (void)unused;
    feed_object *self = (feed_object *)object;
    if (!is_usable(self))
        return NULL;
    sf_stats stats = {.struct_size = sizeof stats};
    sf_error err;
    if (sf_feed_stats(self->feed, &stats, &err) < 0)
        return raise_error(&err);
#define COUNTER(name) #name, (unsigned long long)stats.name
    return Py_BuildValue("{sKsssKsKsKsKsKsKsK}", COUNTER(server_pid), "io", stats.io,
                         COUNTER(requests), COUNTER(retries), COUNTER(throttled),
                         COUNTER(bytes_fetched), COUNTER(bytes_direct), COUNTER(memory_bytes),
                         COUNTER(memory_limit_bytes));
#undef COUNTER
}

static PyObject *detect_rank(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    uint32_t rank;
    uint32_t world_size;
    sf_error err;
    if (sf_detect_rank(&rank, &world_size, &err) < 0)
        return raise_error(&err);
    return Py_BuildValue("II", rank, world_size);
}

static PyObject *parse_size(PyObject *module, PyObject *args)
{
    (void)module;
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    uint64_t bytes;
    sf_error err;
    if (sf_size_parse(text, &bytes, &err) < 0)
        return raise_error(&err);
    return PyLong_FromUnsignedLongLong(bytes);
}

static PyMethodDef feed_methods[] = {
    {"close", feed_close, METH_NOARGS, NULL},
    {"epoch", feed_epoch, METH_NOARGS, NULL},
    {"next", feed_next, METH_O, NULL},
    {"seek", feed_seek, METH_VARARGS, NULL},
    {"stats", feed_stats, METH_NOARGS, NULL},
    {"warning", feed_warning, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot feed_slots[] = {
    {Py_tp_new, feed_new},
    {Py_tp_dealloc, feed_dealloc},
    {Py_tp_methods, feed_methods},
    {0},
};

static PyType_Spec feed_spec = {
    .name = "shardfeed._native.Feed",
    .basicsize = sizeof(feed_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = feed_slots,
};

static PyMethodDef module_methods[] = {
    {"detect_rank", detect_rank, METH_NOARGS, NULL},
    {"parse_size", parse_size, METH_VARARGS, NULL},
    {0},
};

static PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "shardfeed._native",
    .m_size = -1,
    .m_methods = module_methods,
};

/* glibc returns the heap's top to the system after each batch and faults it in again for the next,
 * until the program first frees a large block. That is an eighth of the CPU time for large samples.
 */
static void let_malloc_keep_batches(void)
{
    void *volatile block = malloc((size_t)16 << 20);
    free(block);
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    let_malloc_keep_batches();
    error_type = PyErr_NewExceptionWithDoc("shardfeed.Error", "The base of shardfeed's exceptions.",
                                           NULL, NULL);
    PyObject *feed_type = error_type ? PyType_FromSpec(&feed_spec) : NULL;
    PyObject *module = feed_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
                   PyModule_AddObjectRef(module, "Feed", feed_type) < 0 ||
                   PyModule_AddStringConstant(module, "VERSION", sf_version()) < 0))
        Py_CLEAR(module);
    Py_XDECREF(feed_type);
    return module;
}
