/* The methods of Feed that give the batches around a borrowed one, in which the search for
 * substitutes looks. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_NEIGHBORS_H
#define SF_BINDINGS_PYTHON_EXT_FEED_NEIGHBORS_H

#include "bindings/python/ext/feed_object.h"

sf_py_method sf_py_feed_descriptors, sf_py_feed_neighbor, sf_py_feed_note_depth,
    sf_py_feed_end_search;

#endif
