/* The Feed type. Its caller keeps the place as a value, (epoch, position, marks), and says at each
 * call where to go on from. So fetching ahead, or an interrupt, cannot move the caller's place.
 *
 * The loader lets one thread at a time use the connection. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_H
#define SF_BINDINGS_PYTHON_EXT_FEED_H

#include "bindings/python/ext/native.h"

typedef struct {
    PyObject ob_base;
    sf_feed *feed;
    sf_client *client;
    PyObject *datasets; /* the argument, into which `settings` points */
    sf_py_settings settings;
    sf_py_selection selection;
    sf_borrowed lent[SF_RING_MIN_SLOTS]; /* a queue */
    uint64_t lent_count, returned_count;

    /* Used only with the GIL. */
    sf_resume_point *scratch;
    bool is_waiting;
    sf_stats stats;
} sf_py_feed;

/** Release the GIL around a call that uses the connection. Other threads meanwhile get the stats
 * from just before it. */
PyThreadState *sf_py_feed_begin_wait(sf_py_feed *self);
void sf_py_feed_end_wait(sf_py_feed *self, PyThreadState *thread);

/** Copy a place into self->scratch. Returns false with an exception set. */
bool sf_py_place_read(sf_py_feed *self, PyObject *place);
/** Places share their marks with `earlier`, which may be NULL, until a lane moves on. */
PyObject *sf_py_place_write(const sf_py_feed *self, const sf_resume_point *place,
                            PyObject *earlier);

/* The methods in feed_places.c, those in feed_reports.c, and those in feed_neighbors.c. */
typedef PyObject *sf_py_method(PyObject *object, PyObject *args);
sf_py_method sf_py_feed_place, sf_py_feed_moved, sf_py_feed_go, sf_py_feed_seek_count,
    sf_py_feed_discovery, sf_py_feed_is_discovered, sf_py_feed_count, sf_py_feed_write_state,
    sf_py_feed_read_state;
sf_py_method sf_py_feed_share, sf_py_feed_shard, sf_py_feed_warning, sf_py_feed_stats,
    sf_py_feed_note_doing, sf_py_feed_note_batch;
sf_py_method sf_py_feed_descriptors, sf_py_feed_neighbor, sf_py_feed_note_depth,
    sf_py_feed_end_search;

#endif
