#include "bindings/python/ext/feed_reports.h"

PyObject *sf_py_feed_share(PyObject *object, PyObject *args)
{
    const sf_feed *feed = ((sf_py_feed *)object)->feed;
    const sf_weights *weights = &feed->client.open.stream.weights;
    uint32_t step;
    uint32_t dataset;
    if (!PyArg_ParseTuple(args, "II", &step, &dataset))
        return NULL;
    if (step >= weights->phases || dataset >= weights->sources)
        return PyErr_Format(PyExc_IndexError, "the mix has no such step or dataset");
    return PyFloat_FromDouble(sf_feed_share(feed, step, dataset));
}

PyObject *sf_py_feed_shard(PyObject *object, PyObject *args)
{
    uint32_t shard;
    if (!PyArg_ParseTuple(args, "I", &shard))
        return NULL;
    return sf_py_message(sf_shard_label(((sf_py_feed *)object)->selection.stream, shard).text);
}

PyObject *sf_py_feed_warning(PyObject *object, PyObject *unused)
{
    (void)unused;
    const char *warning = sf_feed_warning(((sf_py_feed *)object)->feed);
    return warning ? sf_py_message(warning) : Py_NewRef(Py_None);
}

PyObject *sf_py_feed_stats(PyObject *object, PyObject *unused)
{
    (void)unused;
    sf_py_feed *self = (sf_py_feed *)object;
    sf_error err;
    if (!self->is_waiting && sf_py_feed_read_stats(self, &err) < 0)
        return sf_py_raise(err.message);
#define COUNTER(name) #name, (unsigned long long)self->stats.name
#define PLAIN(name) #name, self->stats.name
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

PyObject *sf_py_feed_note_activity(PyObject *object, PyObject *args)
{
    unsigned activity;
    if (!PyArg_ParseTuple(args, "I", &activity))
        return NULL;
    sf_client_note_activity(((sf_py_feed *)object)->client,
                            (sf_activity)(activity % SF_ACTIVITIES));
    Py_RETURN_NONE;
}

PyObject *sf_py_feed_note_batch(PyObject *object, PyObject *args)
{
    unsigned long long samples;
    unsigned long long epoch;
    unsigned long long position;
    if (!PyArg_ParseTuple(args, "KKK", &samples, &epoch, &position))
        return NULL;
    sf_client_note_batch(((sf_py_feed *)object)->client, samples, epoch, position);
    Py_RETURN_NONE;
}
