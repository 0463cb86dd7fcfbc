/* The module shardfeed._native and its plain functions. _native.pyi describes all of it. */
#include "bindings/python/ext/text.h"

#include "bindings/c/image_settings.h"
#include "bindings/python/ext/arena.h"
#include "bindings/python/ext/feed.h"
#include "bindings/python/ext/images.h"
#include "bindings/python/ext/search.h"
#include "bindings/python/ext/settings.h"
#include "bindings/python/ext/tokens/packer.h"
#include "io/formats/containers.h"
#include "io/formats/fields.h"
#include "io/formats/values/filter.h"
#include "runtime/client/connection.h"
#include "sampler/seeding.h"

#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static PyObject *detect_rank(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    uint32_t rank;
    uint32_t world_size;
    sf_error err;
    if (sf_detect_rank(&rank, &world_size, &err) < 0)
        return sf_py_raise(err.message);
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
        return sf_py_raise(err.message);
    return PyLong_FromUnsignedLongLong(bytes);
}

static PyObject *redact(PyObject *module, PyObject *args)
{
    (void)module;
    const char *url;
    return PyArg_ParseTuple(args, "y", &url) ? sf_py_message(sf_url_redact(url).text) : NULL;
}

static PyObject *canonical_filters(PyObject *module, PyObject *args)
{
    (void)module;
    const char *text;
    if (!PyArg_ParseTuple(args, "y", &text))
        return NULL;
    sf_filter *filter;
    sf_failure failure;
    if (sf_filter_parse(text, &filter, &failure) < 0)
        return sf_py_raise(failure.text);
    PyObject *canonical = PyUnicode_FromString(sf_filter_text(filter));
    sf_filter_free(filter);
    return canonical;
}

static PyObject *check_field(PyObject *module, PyObject *args)
{
    (void)module;
    const char *alternatives;
    if (!PyArg_ParseTuple(args, "y", &alternatives))
        return NULL;
    sf_failure failure;
    return sf_field_check(alternatives, &failure) < 0 ? sf_py_raise(failure.text)
                                                      : Py_NewRef(Py_None);
}

static PyObject *names_tar(PyObject *module, PyObject *args)
{
    (void)module;
    const char *url;
    if (!PyArg_ParseTuple(args, "y", &url))
        return NULL;
    return PyBool_FromLong(sf_container_of_name(sf_url_file_name(url).text) == SF_CONTAINER_TAR);
}

static PyObject *is_field_of(PyObject *module, PyObject *args)
{
    (void)module;
    const char *key;
    const char *name;
    if (!PyArg_ParseTuple(args, "yy", &key, &name))
        return NULL;
    return PyBool_FromLong(sf_name_has_key(name, key));
}

static PyObject *check_settings(PyObject *module, PyObject *args, PyObject *keywords)
{
    (void)module;
    sf_py_settings given;
    sf_open_request open = {0};
    sf_failure failure;
    PyObject *result = NULL;
    if (sf_py_settings_read(&given, args, keywords))
        result = sf_settings_encode(&given.settings, given.tokens, NULL, &open, &failure) < 0
                     ? sf_py_raise(failure.text)
                     : Py_NewRef(Py_None);
    sf_open_request_free(&open);
    sf_py_settings_free(&given);
    return result;
}

static PyObject *augmentation_seeds(PyObject *module, PyObject *args)
{
    (void)module;
    int for_batch;
    unsigned long long seed;
    unsigned long long epoch;
    unsigned long long position;
    if (!PyArg_ParseTuple(args, "pKKK", &for_batch, &seed, &epoch, &position))
        return NULL;
    unsigned long long seeds[3];
    for (size_t i = 0; i < SF_COUNT(seeds); i++)
        seeds[i] = sf_augmentation_seed(for_batch ? SF_KEY_BATCH : SF_KEY_SAMPLE, seed, epoch,
                                        position, i);
    return Py_BuildValue("KKK", seeds[0], seeds[1], seeds[2]);
}

/* A worker frees a whole batch of samples at once. By default malloc would give those pages back to
 * the system, and fault them in again for the next batch. */
static PyObject *keep_freed_memory(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
#ifdef M_TRIM_THRESHOLD
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 512 << 20);
#endif
    Py_RETURN_NONE;
}

/* A Python that is built against an old glibc, as conda-forge's is, has no os.memfd_create. */
static PyObject *create_memfd(PyObject *module, PyObject *args)
{
    (void)module;
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name))
        return NULL;
    int fd = memfd_create(name, MFD_CLOEXEC);
    return fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(fd);
}

static void *watch_parent(void *parent)
{
    while (getppid() == *(const pid_t *)parent)
        poll(NULL, 0, 250);
    _exit(1);
}

/* The watcher is a native thread, because a stuck worker may hold the GIL. PR_SET_PDEATHSIG does
 * not serve: it fires as soon as the thread that forked ends, though its process lives on. */
static PyObject *exit_with(PyObject *module, PyObject *args)
{
    (void)module;
    static pid_t parent;
    pthread_t thread;
    if (!PyArg_ParseTuple(args, "i", &parent))
        return NULL;
    errno = pthread_create(&thread, NULL, watch_parent, &parent);
    return errno ? PyErr_SetFromErrno(PyExc_OSError) : Py_NewRef(Py_None);
}

static int raise_again(void *exception)
{
    PyErr_SetObject((PyObject *)Py_TYPE((PyObject *)exception), exception);
    Py_DECREF((PyObject *)exception);
    return -1;
}

/* The library calls this while it connects, with or without the GIL, and cannot pass on an
 * exception. One comes from a signal's handler, such as Ctrl-C's, so the main thread raises it
 * again as soon as it runs Python code. */
static void serve_relay(int fd)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *module = PyImport_ImportModule("shardfeed._feed.relay");
    PyObject *result = module ? PyObject_CallMethod(module, "serve", "i", fd) : NULL;
    if (!module)
        close(fd);
    PyObject *type;
    PyObject *exception;
    PyObject *traceback;
    PyErr_Fetch(&type, &exception, &traceback);
    PyErr_NormalizeException(&type, &exception, &traceback);
    if (exception && Py_AddPendingCall(raise_again, exception) < 0)
        Py_DECREF(exception);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    Py_XDECREF(result);
    Py_XDECREF(module);
    PyGILState_Release(state);
}

static PyObject *defaults(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    return Py_BuildValue("{sisdsdsis(dd)s(dd)}", "max_requests", SF_DEFAULT_MAX_REQUESTS,
                         "stall_timeout", SF_DEFAULT_STALL_TIMEOUT_MS / 1e3, "retry_timeout",
                         SF_DEFAULT_RETRY_TIMEOUT_MS / 1e3, "max_pixels", SF_DEFAULT_MAX_PIXELS,
                         "scale", SF_DEFAULT_MIN_SCALE, SF_DEFAULT_MAX_SCALE, "ratio",
                         SF_DEFAULT_MIN_RATIO, SF_DEFAULT_MAX_RATIO);
}

static PyMethodDef module_methods[] = {
    {"augmentation_seeds", augmentation_seeds, METH_VARARGS, NULL},
    {"canonical_filters", canonical_filters, METH_VARARGS, NULL},
    {"check_field", check_field, METH_VARARGS, NULL},
    {"names_tar", names_tar, METH_VARARGS, NULL},
    {"check_settings", (PyCFunction)(void (*)(void))check_settings, METH_VARARGS | METH_KEYWORDS,
     NULL},
    {"create_memfd", create_memfd, METH_VARARGS, NULL},
    {"defaults", defaults, METH_NOARGS, NULL},
    {"detect_rank", detect_rank, METH_NOARGS, NULL},
    {"exit_with", exit_with, METH_VARARGS, NULL},
    {"is_field_of", is_field_of, METH_VARARGS, NULL},
    {"keep_freed_memory", keep_freed_memory, METH_NOARGS, NULL},
    {"parse_size", parse_size, METH_VARARGS, NULL},
    {"redact", redact, METH_VARARGS, NULL},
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

static bool add_type(PyObject *module, PyType_Spec *spec)
{
    PyObject *type = PyType_FromSpec(spec);
    bool added = type && PyModule_AddType(module, (PyTypeObject *)type) == 0;
    Py_XDECREF(type);
    return added;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    let_malloc_keep_batches();
    sf_connection_set_relay_handler(serve_relay);
    sf_py_error_type = PyErr_NewExceptionWithDoc("shardfeed.Error",
                                                 "The base of shardfeed's exceptions.", NULL, NULL);
    PyObject *module = sf_py_error_type ? PyModule_Create(&definition) : NULL;
    if (module &&
        (PyModule_AddObjectRef(module, "Error", sf_py_error_type) < 0 ||
         !add_type(module, &sf_py_feed_spec) || !add_type(module, &sf_py_arena_spec) ||
         !add_type(module, &sf_py_search_spec) || !add_type(module, &sf_py_image_decoder_spec) ||
         !add_type(module, &sf_py_image_job_spec) || !add_type(module, &sf_py_packer_spec) ||
         PyModule_AddIntConstant(module, "MAX_BORROWED", SF_RING_MIN_SLOTS) < 0 ||
         PyModule_AddIntConstant(module, "SHUFFLE_LOOKUP", SF_ORDER_LOOKUP) < 0 ||
         PyModule_AddStringConstant(module, "VERSION", sf_version()) < 0))
        Py_CLEAR(module);
    return module;
}
