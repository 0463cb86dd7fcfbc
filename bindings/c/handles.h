/* The members of the handles that shardfeed.h keeps opaque. */
#ifndef SF_BINDINGS_C_HANDLES_H
#define SF_BINDINGS_C_HANDLES_H

#include "bindings/c/shardfeed.h"
#include "runtime/client/substitutes.h"
#include "runtime/image/image_decoder.h"

/** The warning that a count of samples does not say which order it was counted in. */
typedef enum {
    SF_SEEK_WARNING_NONE, /* The order is known, or the caller has been warned. */
    SF_SEEK_WARNING_ARMED,
    SF_SEEK_WARNING_DUE,
} sf_seek_warning;

struct sf_feed {
    sf_client client;
    sf_neighbors neighbors;
    sf_batch *unfinished;  /* the next one, if a time-out cut its search for substitutes short */
    sf_failure skipped;    /* a sample to warn of, if its cause is not 0 */
    uint32_t warned_shard; /* the latest with damaged headers, plus 1 */

    uint32_t given_order, given_lanes; /* 0 where a state may choose */
    sf_feed *successor; /* in a state's order, if a time-out cut the loading of that state short */
    sf_seek_warning seek_warning;

    char *image_field; /* NULL without image settings */
    sf_image_spec image_spec;
    sf_image_decoder images;
    sf_image_decoder substitute_images; /* has no threads, so a substitute waits in no queue */
};

struct sf_batch {
    sf_borrowed borrowed;
    sf_unpacked unpacked;
    sf_gaps gaps;
    sf_image_job images; /* open from sf_feed_decode_images() until they have been awaited */
};

#endif
