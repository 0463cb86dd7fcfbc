/* The Feed type: opening and closing it, and taking its batches. */
#ifndef SF_BINDINGS_PYTHON_EXT_FEED_H
#define SF_BINDINGS_PYTHON_EXT_FEED_H

#include "bindings/python/ext/text.h"

extern PyType_Spec sf_py_feed_spec;

#endif
