/* Turns a caller's image settings into the decoder's. */
#ifndef SF_BINDINGS_C_IMAGE_SETTINGS_H
#define SF_BINDINGS_C_IMAGE_SETTINGS_H

#include "bindings/c/shardfeed.h"
#include "io/base/failure.h"
#include "runtime/image/spec.h"

/* What zero stands for in sf_image_settings. */
#define SF_DEFAULT_MAX_PIXELS 178956970 /* Pillow refuses an image at the same size */
#define SF_DEFAULT_MIN_SCALE 0.08
#define SF_DEFAULT_MAX_SCALE 1.0
#define SF_DEFAULT_MIN_RATIO (3.0 / 4)
#define SF_DEFAULT_MAX_RATIO (4.0 / 3)

/** Copy `given`, which may come from an older or newer shardfeed.h, into `settings`. Then check it,
 * and fill `spec` with the defaults applied. Returns 0 or SF_CAUSE_SETTING. */
int sf_image_settings_read(const sf_image_settings *given, sf_image_settings *settings,
                           sf_image_spec *spec, sf_failure *failure);

#endif
