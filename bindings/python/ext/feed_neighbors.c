#include "bindings/python/ext/feed_neighbors.h"

static const sf_borrowed *lent_batch(const sf_py_feed *self, uint64_t ticket)
{
    if (ticket >= self->returned_count && ticket < self->lent_count)
        return &self->lent[ticket % SF_COUNT(self->lent)];
    PyErr_SetString(PyExc_IndexError, "the batch is not borrowed");
    return NULL;
}

static PyObject *descriptor_bytes(const sf_descriptor *descriptors, uint32_t count)
{
    return PyBytes_FromStringAndSize((const char *)descriptors,
                                     (Py_ssize_t)(count * sizeof *descriptors));
}

PyObject *sf_py_feed_descriptors(PyObject *object, PyObject *args)
{
    const sf_py_feed *self = (sf_py_feed *)object;
    unsigned long long ticket;
    uint32_t max_steps;
    const sf_borrowed *origin =
        PyArg_ParseTuple(args, "KI", &ticket, &max_steps) ? lent_batch(self, ticket) : NULL;
    if (!origin)
        return NULL;
    sf_borrowed batch = *origin;
    PyObject *all = descriptor_bytes(batch.descriptors, batch.count);
    uint32_t steps = 0;
    for (; all && steps < max_steps && sf_walk_forward(&batch) == SF_WALK_FOUND &&
           batch.samples == origin->samples && batch.count == origin->count;
         steps++)
        PyBytes_ConcatAndDel(&all, descriptor_bytes(batch.descriptors, batch.count));
    return all ? Py_BuildValue("NI", all, steps) : NULL;
}

PyObject *sf_py_feed_neighbor(PyObject *object, PyObject *args)
{
    sf_py_feed *self = (sf_py_feed *)object;
    unsigned long long ticket;
    int step;
    uint32_t rank;
    uint32_t timeout_ms;
    const sf_borrowed *origin = PyArg_ParseTuple(args, "KiII", &ticket, &step, &rank, &timeout_ms)
                                    ? lent_batch(self, ticket)
                                    : NULL;
    if (!origin)
        return NULL;
    sf_neighbor neighbor;
    sf_failure failure;
    PyThreadState *thread = sf_py_feed_begin_wait(self);
    int rc = sf_neighbors_get(&self->feed->neighbors, origin, step, rank, timeout_ms, &neighbor,
                              &failure);
    sf_py_feed_end_wait(self, thread);
    if (rc != 0)
        return rc < 0 ? sf_py_raise(failure.text) : Py_NewRef(Py_None);
    return Py_BuildValue("NIi", descriptor_bytes(neighbor.descriptors, neighbor.count),
                         neighbor.count, neighbor.count ? neighbor.connection->arena_fd : -1);
}

PyObject *sf_py_feed_note_depth(PyObject *object, PyObject *args)
{
    uint32_t steps;
    if (!PyArg_ParseTuple(args, "I", &steps))
        return NULL;
    sf_neighbors_note_depth(&((sf_py_feed *)object)->feed->neighbors, steps);
    Py_RETURN_NONE;
}

PyObject *sf_py_feed_end_search(PyObject *object, PyObject *for_good)
{
    sf_neighbors_end_batch(&((sf_py_feed *)object)->feed->neighbors, for_good == Py_True);
    Py_RETURN_NONE;
}
