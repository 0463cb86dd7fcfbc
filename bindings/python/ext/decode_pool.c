/* The Studio type: threads that decode images. Any thread may use it. */
#include "bindings/python/ext/native.h"
#include "runtime/image/crop.h"

typedef struct {
    PyObject ob_base;
    sf_decode_pool *decode_pool;
} decode_pool_object;

static PyObject *decode_pool_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    sf_image_settings given = {.struct_size = sizeof given};
    PyObject *flip; /* True, False, or None for the default */
    int is_full_scale;
    if (!PyArg_ParseTuple(args, "IIII(dd)(dd)I(fff)(fff)KOpI", &given.height, &given.width,
                          &given.crop, &given.layout, &given.scale[0], &given.scale[1],
                          &given.ratio[0], &given.ratio[1], &given.resize, &given.mean[0],
                          &given.mean[1], &given.mean[2], &given.std[0], &given.std[1],
                          &given.std[2], &given.max_pixels, &flip, &is_full_scale, &given.threads))
        return NULL;
    given.flip = flip == Py_True;
    given.no_flip = flip == Py_False;
    given.full_scale = is_full_scale;
    sf_image_settings settings;
    sf_image_spec spec;
    sf_failure failure;
    decode_pool_object *self = (decode_pool_object *)PyType_GenericAlloc(type, 0);
    if (self && (sf_image_settings_read(&given, &settings, &spec, &failure) < 0 ||
                 sf_decode_pool_open(&spec, settings.threads, &self->decode_pool, &failure) < 0)) {
        Py_DECREF(self);
        return sf_py_raise(failure.text);
    }
    return (PyObject *)self;
}

static void decode_pool_dealloc(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    sf_decode_pool_close(((decode_pool_object *)object)->decode_pool);
    PyObject_Free(object);
    Py_DECREF(type);
}

static bool read_pictures(sf_decode_job *decode_job, PyObject *images, uint64_t seed,
                          uint64_t epoch)
{
    for (size_t i = 0; i < decode_job->count; i++) {
        sf_decode_item *picture = &decode_job->pictures[i];
        Py_ssize_t bytes;
        unsigned long long position;
        if (!PyArg_ParseTuple(PyTuple_GetItem(images, (Py_ssize_t)i), "y#K", &picture->data, &bytes,
                              &position))
            return false;
        picture->bytes = (size_t)bytes;
        picture->seed = sf_crop_seed(seed, epoch, position);
    }
    return true;
}

static PyObject *list_reasons(const sf_decode_job *decode_job)
{
    PyObject *reasons = PyList_New((Py_ssize_t)decode_job->count);
    for (size_t i = 0; reasons && i < decode_job->count; i++) {
        const sf_decode_item *picture = &decode_job->pictures[i];
        PyObject *reason =
            picture->cause == SF_CAUSE_SYSTEM ? PyErr_NoMemory() : sf_py_message(picture->reason);
        if (!reason || PyList_SetItem(reasons, (Py_ssize_t)i, reason) < 0)
            Py_CLEAR(reasons);
    }
    return reasons;
}

/* Returns false with an exception set, from a signal's handler or from `check`. */
static bool carry_out(sf_decode_pool *decode_pool, sf_decode_job *decode_job, PyObject *check)
{
    enum {
        WAIT_MS = 200
    };
    sf_decode_pool_submit(decode_pool, decode_job);
    for (bool goes_on = true;;) {
        PyThreadState *thread = PyEval_SaveThread();
        bool is_done = goes_on && sf_decode_pool_wait(decode_pool, decode_job, WAIT_MS);
        if (!goes_on)
            sf_decode_pool_withdraw(decode_pool, decode_job);
        PyEval_RestoreThread(thread);
        if (is_done || !goes_on)
            return is_done;
        goes_on = PyErr_CheckSignals() == 0;
        PyObject *result = goes_on && check ? PyObject_CallNoArgs(check) : NULL;
        goes_on = goes_on && (result || !check);
        Py_XDECREF(result);
    }
}

static PyObject *decode_pool_render(PyObject *object, PyObject *args)
{
    sf_decode_pool *decode_pool = ((decode_pool_object *)object)->decode_pool;
    PyObject *images;
    PyObject *address;
    PyObject *check = NULL;
    unsigned long long seed;
    unsigned long long epoch;
    if (!PyArg_ParseTuple(args, "O!KKO!|O", &PyTuple_Type, &images, &seed, &epoch, &PyLong_Type,
                          &address, &check))
        return NULL;
    sf_decode_job *decode_job =
        sf_decode_job_new((size_t)PyTuple_Size(images), PyLong_AsVoidPtr(address));
    if (!decode_job)
        return PyErr_NoMemory();
    bool is_done =
        read_pictures(decode_job, images, seed, epoch) && carry_out(decode_pool, decode_job, check);
    PyObject *reasons = is_done ? list_reasons(decode_job) : NULL;
    free(decode_job);
    return reasons;
}

static PyMethodDef decode_pool_methods[] = {
    {"render", decode_pool_render, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot decode_pool_slots[] = {
    {Py_tp_new, decode_pool_new},
    {Py_tp_dealloc, decode_pool_dealloc},
    {Py_tp_methods, decode_pool_methods},
    {0},
};

PyType_Spec sf_py_decode_pool_spec = {
    .name = "shardfeed._native.DecodePool",
    .basicsize = sizeof(decode_pool_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = decode_pool_slots,
};
