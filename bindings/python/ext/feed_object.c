#include "bindings/python/ext/feed_object.h"

int sf_py_feed_read_stats(sf_py_feed *self, sf_error *err)
{
    self->stats.struct_size = sizeof self->stats;
    return sf_feed_stats(self->feed, &self->stats, err);
}

PyThreadState *sf_py_feed_begin_wait(sf_py_feed *self)
{
    if (sf_client_is_connected(self->client))
        sf_py_feed_read_stats(self, NULL);
    self->is_waiting = true;
    return PyEval_SaveThread();
}

void sf_py_feed_end_wait(sf_py_feed *self, PyThreadState *thread)
{
    PyEval_RestoreThread(thread);
    self->is_waiting = false;
}

PyObject *sf_py_feed_lend(sf_py_feed *self, const sf_borrowed *batch)
{
    uint64_t ticket = self->lent_count++;
    self->lent[ticket % SF_COUNT(self->lent)] = *batch;
    int bucket = self->selection.stream->order.buckets ? sf_borrowed_slot(batch)->bucket : -1;
    return Py_BuildValue("KIKii", (unsigned long long)ticket, batch->count,
                         (unsigned long long)batch->samples, batch->connection->arena_fd, bucket);
}
