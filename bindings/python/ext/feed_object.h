/* The data of a Feed object, which the files that implement its methods share.
 *
 * The Python side keeps its resume point as a value, (epoch, position, lane cursors), and passes it
 * to each call. So neither fetching ahead nor an interrupt can move it. The Python side also lets
 * only one thread at a time use the connection. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_OBJECT_H
#define SF_BINDINGS_PYTHON_EXT_FEED_OBJECT_H

#include "bindings/python/ext/settings.h"

#include "bindings/c/feed.h"

typedef struct {
    PyObject ob_base;
    sf_feed *feed;
    sf_client *client;
    PyObject *arguments; /* a copy of the keyword arguments, into which `settings` points */
    sf_py_settings settings;
    sf_py_selection selection;
    sf_borrowed lent[SF_RING_MIN_SLOTS]; /* a queue of the batches that Python has borrowed */
    uint64_t lent_count, returned_count;

    /* These are used only with the GIL. */
    sf_resume_point *scratch;
    bool is_waiting;
    sf_stats stats;
} sf_py_feed;

/** A method of Feed. _native.pyi gives its arguments and its result. */
typedef PyObject *sf_py_method(PyObject *object, PyObject *args);

/** Release the GIL around a call that uses the connection. Other threads meanwhile get the stats
 * from just before that call. */
PyThreadState *sf_py_feed_begin_wait(sf_py_feed *self);
void sf_py_feed_end_wait(sf_py_feed *self, PyThreadState *thread);

/** Keep a borrowed batch until release(), and return the tuple that describes it. */
PyObject *sf_py_feed_lend(sf_py_feed *self, const sf_borrowed *batch);

/** Update self->stats. Returns what sf_feed_stats() does, and sets no exception. */
int sf_py_feed_read_stats(sf_py_feed *self, sf_error *err);

#endif
