#include "bindings/python/ext/feed_position.h"

#include "bindings/c/resume.h"
#include "runtime/client/state.h"

#include <stdlib.h>
#include <string.h>

#define CURSORS_OFFSET offsetof(sf_resume_point, marked_epoch)

static size_t cursors_bytes(const sf_py_feed *self)
{
    return sf_resume_point_bytes(&self->selection.stream->resume_order) - CURSORS_OFFSET;
}

bool sf_py_point_read(sf_py_feed *self, PyObject *point)
{
    unsigned long long epoch;
    unsigned long long position;
    const char *cursors;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(point, "KKy#", &epoch, &position, &cursors, &bytes))
        return false;
    if ((size_t)bytes != cursors_bytes(self))
        return sf_py_raise("the resume point is not of this feed") != NULL;
    self->scratch->epoch = epoch;
    self->scratch->position = position;
    memcpy((char *)self->scratch + CURSORS_OFFSET, cursors, cursors_bytes(self));
    return true;
}

PyObject *sf_py_point_write(const sf_py_feed *self, const sf_resume_point *point, PyObject *earlier)
{
    const char *data = (const char *)point + CURSORS_OFFSET;
    PyObject *cursors = earlier ? PyTuple_GetItem(earlier, 2) : NULL;
    if (cursors && memcmp(PyBytes_AsString(cursors), data, cursors_bytes(self)) == 0)
        Py_INCREF(cursors);
    else
        cursors = PyBytes_FromStringAndSize(data, (Py_ssize_t)cursors_bytes(self));
    return Py_BuildValue("KKN", (unsigned long long)point->epoch,
                         (unsigned long long)point->position, cursors);
}

PyObject *sf_py_feed_point(PyObject *object, PyObject *unused)
{
    (void)unused;
    sf_py_feed *self = (sf_py_feed *)object;
    return sf_py_point_write(self, self->client->point, NULL);
}

PyObject *sf_py_feed_epoch_start(PyObject *object, PyObject *args)
{
    sf_py_feed *self = (sf_py_feed *)object;
    const sf_order_settings *order = &self->selection.stream->resume_order;
    PyObject *point;
    unsigned long long epoch;
    if (!PyArg_ParseTuple(args, "O!K", &PyTuple_Type, &point, &epoch) ||
        !sf_py_point_read(self, point))
        return NULL;
    sf_failure failure;
    if (sf_resume_point_check(order, epoch, 0, &failure) < 0)
        return sf_py_raise(failure.text);
    sf_resume_point_move(self->scratch, order, epoch, 0);
    return sf_py_point_write(self, self->scratch, point);
}

PyObject *sf_py_feed_go(PyObject *object, PyObject *point)
{
    sf_py_feed *self = (sf_py_feed *)object;
    if (!sf_py_point_read(self, point))
        return NULL;
    sf_client_go(self->client, self->scratch);
    Py_RETURN_NONE;
}

static PyObject *report_wait(int rc, const sf_failure *failure)
{
    return rc < 0 ? sf_py_raise(failure->text) : PyBool_FromLong(rc == 0);
}

PyObject *sf_py_feed_seek_count(PyObject *object, PyObject *args)
{
    unsigned long long epoch;
    unsigned long long samples;
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "KKI", &epoch, &samples, &timeout_ms))
        return NULL;
    sf_py_feed *self = (sf_py_feed *)object;
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    int rc = sf_client_seek_count(self->client, epoch, samples, timeout_ms, &failure);
    sf_py_feed_end_wait(self, thread);
    if (rc >= 0)
        sf_feed_note_seek(self->feed, samples);
    return report_wait(rc, &failure);
}

PyObject *sf_py_feed_discover(PyObject *object, PyObject *args)
{
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "I", &timeout_ms))
        return NULL;
    sf_py_feed *self = (sf_py_feed *)object;
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    int rc = sf_client_discover(self->client, timeout_ms, &failure);
    sf_py_feed_end_wait(self, thread);
    return report_wait(rc, &failure);
}

PyObject *sf_py_feed_is_discovered(PyObject *object, PyObject *unused)
{
    (void)unused;
    return PyBool_FromLong(((sf_py_feed *)object)->client->discovered);
}

PyObject *sf_py_feed_count(PyObject *object, PyObject *args)
{
    uint32_t timeout_ms;
    if (!PyArg_ParseTuple(args, "I", &timeout_ms))
        return NULL;
    uint64_t samples;
    sf_error err;
    sf_py_feed *self = (sf_py_feed *)object;
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    int rc = sf_feed_count(self->feed, timeout_ms, &samples, &err);
    sf_py_feed_end_wait(self, thread);
    if (rc == SF_ETIMEOUT)
        Py_RETURN_NONE;
    if (rc == SF_ESETTING && self->client->discovered)
        return Py_BuildValue("ON", Py_None, sf_py_message(err.message));
    return rc < 0 ? sf_py_raise(err.message) : Py_BuildValue("Ks", (unsigned long long)samples, "");
}

PyObject *sf_py_feed_steps(PyObject *object, PyObject *args)
{
    unsigned long long samples;
    if (!PyArg_ParseTuple(args, "K", &samples))
        return NULL;
    const sf_split *split = &((sf_py_feed *)object)->client->open.feed.split;
    return PyLong_FromUnsignedLongLong(sf_split_steps(split, samples));
}

PyObject *sf_py_feed_write_state(PyObject *object, PyObject *point)
{
    sf_py_feed *self = (sf_py_feed *)object;
    if (!sf_py_point_read(self, point))
        return NULL;
    char *json;
    sf_failure failure;
    if (sf_state_write(self->selection.stream, &self->client->identity, self->scratch, &json,
                       &failure) < 0)
        return sf_py_raise(failure.text);
    PyObject *text = PyUnicode_FromString(json);
    free(json);
    return text;
}

PyObject *sf_py_feed_read_state(PyObject *object, PyObject *args)
{
    sf_py_feed *self = (sf_py_feed *)object;
    const char *json;
    Py_ssize_t bytes;
    int is_loaded;
    if (!PyArg_ParseTuple(args, "s#p", &json, &bytes, &is_loaded))
        return NULL;
    sf_failure failure;
    if (sf_state_read(self->selection.stream, &self->client->identity, json, (size_t)bytes,
                      self->scratch, &failure) < 0)
        return sf_py_raise(failure.text);
    if (is_loaded)
        self->feed->seek_warning = SF_SEEK_WARNING_NONE;
    return sf_py_point_write(self, self->scratch, NULL);
}
