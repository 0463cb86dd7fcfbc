/* The methods of Feed that concern its position: resume points, seeking, states, and the length
 * of an epoch. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_POSITION_H
#define SF_BINDINGS_PYTHON_EXT_FEED_POSITION_H

#include "bindings/python/ext/feed_object.h"

/** Copy a Python resume point into self->scratch. */
bool sf_py_point_read(sf_py_feed *self, PyObject *point);
/** Returns `point` as a new tuple. If its lane cursors equal those of the tuple `earlier`, which
 * may be NULL, the two share one bytes object. */
PyObject *sf_py_point_write(const sf_py_feed *self, const sf_resume_point *point,
                            PyObject *earlier);

sf_py_method sf_py_feed_point, sf_py_feed_epoch_start, sf_py_feed_go, sf_py_feed_seek_count,
    sf_py_feed_discover, sf_py_feed_is_discovered, sf_py_feed_count, sf_py_feed_steps,
    sf_py_feed_write_state, sf_py_feed_read_state;

#endif
