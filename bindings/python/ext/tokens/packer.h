/* The Packer type, which packs a Feed's documents into sequences. */
#ifndef SF_BINDINGS_PYTHON_EXT_TOKENS_PACKER_H
#define SF_BINDINGS_PYTHON_EXT_TOKENS_PACKER_H

#include "bindings/python/ext/text.h"

extern PyType_Spec sf_py_packer_spec;

#endif
