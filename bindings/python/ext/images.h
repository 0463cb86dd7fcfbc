/* The ImageDecoder and ImageJob types, which wrap runtime/image/image_decoder.h. Any thread may use
 * them: the GIL is held for every call of that module except the wait. */
#ifndef SF_BINDINGS_PYTHON_EXT_IMAGES_H
#define SF_BINDINGS_PYTHON_EXT_IMAGES_H

#include "bindings/python/ext/text.h"

extern PyType_Spec sf_py_image_decoder_spec, sf_py_image_job_spec;

#endif
