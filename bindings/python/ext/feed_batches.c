#include "bindings/python/ext/feed_batches.h"

#include "bindings/python/ext/columns.h"
#include "runtime/client/loan.h"

#include <stdlib.h>

#define LOAN_NAME "shardfeed.loan"

PyObject *sf_py_with_bucket(const sf_py_feed *self, PyObject *columns, uint32_t bucket)
{
    if (!columns || !self->selection.stream->order.buckets)
        return columns;
    PyObject *number = PyLong_FromUnsignedLong(bucket);
    if (!number || PyDict_SetItemString(columns, "__bucket__", number) < 0)
        Py_CLEAR(columns);
    Py_XDECREF(number);
    return columns;
}

/* The batch may be released while this runs. It then reads bytes that the server is overwriting,
 * which unpacking withstands, and the caller ignores the result. */
PyObject *sf_py_feed_columns(PyObject *object, PyObject *args)
{
    sf_py_feed *self = (sf_py_feed *)object;
    unsigned long long ticket;
    if (!PyArg_ParseTuple(args, "K", &ticket))
        return NULL;
    if (ticket < self->returned_count || ticket >= self->lent_count)
        return sf_py_raise("the batch has been released");
    const sf_borrowed batch = self->lent[ticket % SF_COUNT(self->lent)];
    sf_descriptor *descriptors = calloc(batch.count, sizeof *descriptors);
    if (!descriptors)
        return PyErr_NoMemory();
    memcpy(descriptors, sf_slot_descriptors(sf_borrowed_slot(&batch)),
           batch.count * sizeof *descriptors);
    uint32_t bucket = sf_borrowed_slot(&batch)->bucket;
    batch.connection->holders++;
    sf_unpacked unpacked = {0};
    sf_failure failure;
    PyThreadState *thread = PyEval_SaveThread();
    int rc = sf_unpack(&unpacked, self->selection.stream, &batch.connection->arena, descriptors,
                       batch.count, &failure);
    PyEval_RestoreThread(thread);
    PyObject *columns = rc < 0 ? sf_py_raise(failure.text)
                               : sf_py_columns(&self->selection, &unpacked, batch.epoch, NULL);
    sf_unpacked_free(&unpacked);
    sf_connection_release(batch.connection);
    free(descriptors);
    return sf_py_with_bucket(self, columns, bucket);
}

static void return_loan(PyObject *capsule)
{
    sf_loan *loan = PyCapsule_GetPointer(capsule, LOAN_NAME);
    sf_loan_return(loan);
    free(loan);
}

/* Returns a view of the whole arena that holds a loan of the batch, or None if there can be none.
 */
static PyObject *view_arena(const sf_py_feed *self, const sf_borrowed *batch, PyObject *view_of)
{
    sf_loan *loan = malloc(sizeof *loan);
    if (!loan || !sf_loan_take(loan, self->client, batch)) {
        free(loan);
        Py_RETURN_NONE;
    }
    PyObject *capsule = PyCapsule_New(loan, LOAN_NAME, return_loan);
    if (!capsule) {
        sf_loan_return(loan);
        free(loan);
        return NULL;
    }
    const sf_mapping *arena = &batch->connection->arena;
    return PyObject_CallFunction(view_of, "NNK", capsule, PyLong_FromVoidPtr(arena->data),
                                 (unsigned long long)arena->bytes);
}

PyObject *sf_py_lent_columns(sf_py_feed *self, const sf_batch *batch, PyObject *view_of)
{
    PyObject *view = view_arena(self, &batch->borrowed, view_of);
    if (!view)
        return NULL;
    const sf_py_lending lending = {view == Py_None ? NULL : view,
                                   &batch->borrowed.connection->arena};
    PyObject *columns =
        sf_py_columns(&self->selection, &batch->unpacked, batch->borrowed.epoch, &lending);
    Py_DECREF(view);
    return columns;
}
