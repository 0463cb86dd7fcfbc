/* The image decoding of a feed and its batches. */
#ifndef SF_BINDINGS_C_IMAGES_H
#define SF_BINDINGS_C_IMAGES_H

#include "bindings/c/handles.h"

/** Check the settings, which are NULL for a feed without images. Call sf_feed_close_images()
 * afterwards, on failure too. */
int sf_feed_open_images(sf_feed *feed, const sf_settings *of_feed, sf_failure *failure);
void sf_feed_close_images(sf_feed *feed);

/** Stop decoding the batch's images, if that is under way. */
void sf_batch_abandon_images(sf_batch *batch);

#endif
