#include "bindings/python/ext/images.h"

#include "bindings/c/image_settings.h"
#include "bindings/python/ext/arena.h"
#include "runtime/image/image_decoder.h"

typedef struct {
    PyObject ob_base;
    sf_image_spec *views;
    sf_image_decoder decoder;
} decoder_object;

typedef struct {
    PyObject ob_base;
    PyObject *decoder, *shape;
    sf_image_job job;
    /* These keep the memory that the threads use, until the job is closed. */
    PyObject *input, *pixels;
} job_object;

static bool read_view(PyObject *tuple, sf_image_spec *spec)
{
    sf_image_settings given = {.struct_size = sizeof given};
    PyObject *flip; /* True, False, or None for the default */
    int is_full_scale;
    uint32_t field;
    int leader;
    int covers;
    if (!PyArg_ParseTuple(tuple, "IIII(dd)(dd)I(fff)(fff)KOpKIip", &given.height, &given.width,
                          &given.crop, &given.layout, &given.scale[0], &given.scale[1],
                          &given.ratio[0], &given.ratio[1], &given.resize, &given.mean[0],
                          &given.mean[1], &given.mean[2], &given.std[0], &given.std[1],
                          &given.std[2], &given.max_pixels, &flip, &is_full_scale,
                          &given.interpolation, &field, &leader, &covers))
        return false;
    given.flip = flip == Py_True;
    given.no_flip = flip == Py_False;
    given.full_scale = is_full_scale;
    sf_image_settings settings;
    sf_failure failure;
    if (sf_image_settings_read(&given, &settings, spec, &failure) < 0)
        return sf_py_raise(failure.text) != NULL;
    spec->field = field;
    spec->covers = covers;
    spec->leader = (uint32_t)(leader + 1);
    return true;
}

static PyObject *decoder_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *views;
    uint32_t threads;
    sf_failure failure;
    if (!PyArg_ParseTuple(args, "O!I", &PyTuple_Type, &views, &threads))
        return NULL;
    uint64_t count = (uint64_t)PyTuple_Size(views);
    if (sf_check_range("the number of Images", count, 1, SF_MAX_VIEWS, &failure))
        return sf_py_raise(failure.text);
    decoder_object *self = (decoder_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->views = calloc(count, sizeof *self->views);
    sf_image_decoder_init(&self->decoder, self->views, (uint32_t)count, threads);
    bool is_read = self->views != NULL;
    if (!is_read)
        PyErr_NoMemory();
    for (uint32_t i = 0; is_read && i < count; i++)
        is_read = read_view(PyTuple_GetItem(views, i), &self->views[i]);
    if (!is_read)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void decoder_dealloc(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    sf_image_decoder_close(&((decoder_object *)object)->decoder);
    free(((decoder_object *)object)->views);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *decoder_stop(PyObject *object, PyObject *unused)
{
    (void)unused;
    sf_image_decoder_stop(&((decoder_object *)object)->decoder);
    Py_RETURN_NONE;
}

static PyObject *job_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    (void)keywords;
    PyObject *decoder;
    PyObject *shape;
    uint32_t count;
    unsigned long long seed;
    unsigned long long epoch;
    if (!PyArg_ParseTuple(args, "OOIKK", &decoder, &shape, &count, &seed, &epoch))
        return NULL;
    job_object *self = (job_object *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    self->decoder = Py_NewRef(decoder);
    self->shape = Py_NewRef(shape);
    sf_failure failure;
    if (sf_image_job_open(&self->job, &((decoder_object *)decoder)->decoder, count, seed, epoch,
                          &failure) < 0) {
        Py_DECREF(self);
        return sf_py_raise(failure.text);
    }
    self->job.work->views = ((decoder_object *)shape)->views;
    return (PyObject *)self;
}

static void job_dealloc(PyObject *object)
{
    job_object *self = (job_object *)object;
    PyTypeObject *type = Py_TYPE(object);
    sf_image_job_close(&self->job);
    Py_XDECREF(self->input);
    Py_XDECREF(self->pixels);
    Py_DECREF(self->decoder);
    Py_DECREF(self->shape);
    PyObject_Free(object);
    Py_DECREF(type);
}

static bool check_active(const job_object *self)
{
    return sf_image_job_is_active(&self->job) || sf_py_raise("the decoding was stopped") != NULL;
}

static PyObject *start(job_object *self, PyObject *input, PyObject *pixels, PyObject *addresses)
{
    void *out[SF_MAX_VIEWS];
    for (uint32_t view = 0; view < self->job.view_count; view++) {
        PyObject *address = PyTuple_GetItem(addresses, view);
        if (!address || (!(out[view] = PyLong_AsVoidPtr(address)) && PyErr_Occurred()))
            return NULL;
    }
    self->input = Py_NewRef(input);
    self->pixels = Py_NewRef(pixels);
    sf_image_job_start(&self->job, out);
    Py_RETURN_NONE;
}

/* A sample that cannot be unpacked, or has no image, is left unset. Arena.sample() says why. */
static bool set_sample(sf_image_job *job, size_t index, const sf_py_arena *arena,
                       const sf_descriptor *descriptor)
{
    sf_unpacked batch = {0};
    sf_failure failure;
    int rc = sf_unpack(&batch, arena->selection->stream, &arena->mapping, descriptor, 1, &failure);
    const sf_py_fields *fields = rc == 0 ? sf_py_fields_of(arena->selection, batch.samples) : NULL;
    for (uint32_t i = 0; fields && i < fields->image_count; i++)
        sf_image_job_set_sample(job, index, i, &batch, batch.samples,
                                fields->images[i].alternatives);
    sf_unpacked_free(&batch);
    return rc != SF_CAUSE_SYSTEM || sf_py_raise(failure.text) != NULL;
}

static PyObject *job_start_samples(PyObject *object, PyObject *args)
{
    job_object *self = (job_object *)object;
    PyObject *arena;
    PyObject *descriptors;
    PyObject *pixels;
    PyObject *addresses;
    if (!PyArg_ParseTuple(args, "OSOO!", &arena, &descriptors, &pixels, &PyTuple_Type,
                          &addresses) ||
        !check_active(self))
        return NULL;
    for (size_t i = 0; i < self->job.work->count; i++) {
        sf_descriptor descriptor;
        if (!sf_py_descriptor_at(descriptors, i, &descriptor) ||
            !set_sample(&self->job, i, (sf_py_arena *)arena, &descriptor))
            return NULL;
    }
    return start(self, arena, pixels, addresses);
}

static PyObject *job_start_bytes(PyObject *object, PyObject *args)
{
    job_object *self = (job_object *)object;
    PyObject *data;
    unsigned long long position;
    PyObject *pixels;
    PyObject *addresses;
    if (!PyArg_ParseTuple(args, "O!KOO!", &PyTuple_Type, &data, &position, &pixels, &PyTuple_Type,
                          &addresses) ||
        !check_active(self))
        return NULL;
    const decoder_object *decoder = (decoder_object *)self->decoder;
    for (uint32_t i = 0; i < sf_image_field_count(decoder->views, self->job.view_count); i++) {
        PyObject *file = PyTuple_GetItem(data, i);
        char *bytes;
        Py_ssize_t size;
        if (!file || PyBytes_AsStringAndSize(file, &bytes, &size) < 0)
            return NULL;
        sf_image_job_set_bytes(&self->job, 0, i, (sf_image_file){(uint8_t *)bytes, (size_t)size},
                               position);
    }
    return start(self, data, pixels, addresses);
}

static PyObject *list_failures(const sf_decode_job *work)
{
    PyObject *failures = PyList_New(0);
    for (size_t i = 0; failures && i < work->count; i++) {
        const sf_decode_item *item = &work->items[i];
        if (item->cause == 0)
            continue;
        PyObject *failure =
            item->cause == SF_CAUSE_SYSTEM
                ? PyErr_NoMemory()
                : Py_BuildValue("nINN", (Py_ssize_t)i, item->field, sf_py_message(item->reason),
                                PyBool_FromLong(item->is_over_limit));
        if (!failure || PyList_Append(failures, failure) < 0)
            Py_CLEAR(failures);
        Py_XDECREF(failure);
    }
    return failures;
}

static PyObject *job_wait(PyObject *object, PyObject *args)
{
    job_object *self = (job_object *)object;
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "I", &timeout_ms) || !check_active(self))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    bool is_over = sf_image_job_wait(&self->job, timeout_ms);
    PyEval_RestoreThread(thread);
    if (!is_over)
        Py_RETURN_NONE;
    return check_active(self) ? list_failures(self->job.work) : NULL;
}

static PyObject *job_close(PyObject *object, PyObject *unused)
{
    (void)unused;
    job_object *self = (job_object *)object;
    sf_image_job_close(&self->job);
    Py_CLEAR(self->input);
    Py_CLEAR(self->pixels);
    Py_RETURN_NONE;
}

static PyMethodDef decoder_methods[] = {
    {"stop", decoder_stop, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot decoder_slots[] = {
    {Py_tp_new, decoder_new},
    {Py_tp_dealloc, decoder_dealloc},
    {Py_tp_methods, decoder_methods},
    {0},
};

PyType_Spec sf_py_image_decoder_spec = {
    .name = "shardfeed._native.ImageDecoder",
    .basicsize = sizeof(decoder_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = decoder_slots,
};

static PyMethodDef job_methods[] = {
    {"close", job_close, METH_NOARGS, NULL},
    {"start_bytes", job_start_bytes, METH_VARARGS, NULL},
    {"start_samples", job_start_samples, METH_VARARGS, NULL},
    {"wait", job_wait, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot job_slots[] = {
    {Py_tp_new, job_new},
    {Py_tp_dealloc, job_dealloc},
    {Py_tp_methods, job_methods},
    {0},
};

PyType_Spec sf_py_image_job_spec = {
    .name = "shardfeed._native.ImageJob",
    .basicsize = sizeof(job_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = job_slots,
};
