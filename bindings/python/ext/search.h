/* The Search type: one batch's search for substitutes, as sampler/substitute.h defines it. */
#ifndef SF_BINDINGS_PYTHON_EXT_SEARCH_H
#define SF_BINDINGS_PYTHON_EXT_SEARCH_H

#include "bindings/python/ext/text.h"

extern PyType_Spec sf_py_search_spec;

#endif
