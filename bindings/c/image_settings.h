/* Turns a caller's image settings into the decoder's. */
#ifndef SF_BINDINGS_C_IMAGE_SETTINGS_H
#define SF_BINDINGS_C_IMAGE_SETTINGS_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"
#include "runtime/image/spec.h"

/** Copy `given`, which may come from an older or newer shardfeed.h, into `settings`. Then check it,
 * and fill `spec` with the defaults applied. Returns 0 or SF_CAUSE_SETTING. */
int sf_image_settings_read(const sf_image_settings *given, sf_image_settings *settings,
                           sf_image_spec *spec, sf_failure *failure);

#endif
