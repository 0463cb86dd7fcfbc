/* The methods of Feed that turn a batch into columns in other ways than by copying it at once. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_BATCHES_H
#define SF_BINDINGS_PYTHON_EXT_FEED_BATCHES_H

#include "bindings/python/ext/feed_object.h"

/** Feed.columns() */
sf_py_method sf_py_feed_columns;

/** The columns of a batch, whose files are memoryviews. `view_of` is as Feed.copy() takes it. */
PyObject *sf_py_lent_columns(sf_py_feed *self, const sf_batch *batch, PyObject *view_of);

/** Add "__bucket__" to a batch's dict, if the feed has buckets. It takes over `columns`, which may
 * be NULL. */
PyObject *sf_py_with_bucket(const sf_py_feed *self, PyObject *columns, uint32_t bucket);

#endif
