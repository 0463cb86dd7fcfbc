/* The members of the handles that shardfeed.h keeps opaque. */
#ifndef SF_BINDINGS_C_HANDLES_H
#define SF_BINDINGS_C_HANDLES_H

#include "bindings/c/shardfeed.h"
#include "runtime/client/substitutes.h"
#include "runtime/image/decode_pool.h"

struct sf_feed {
    sf_client client;
    sf_neighbors neighbors;
    sf_batch *unfinished;  /* the next one, if a time-out cut its search for substitutes short */
    sf_failure skipped;    /* a sample to warn of, if its cause is not 0 */
    uint32_t warned_shard; /* the latest with damaged headers, plus 1 */

    char *image_field; /* NULL without image settings */
    sf_image_spec image_spec;
    uint32_t image_threads;
    sf_decode_pool *decode_pool;             /* from the first use in this process on */
    sf_decode_pool *substitutes_decode_pool; /* likewise; it has no threads, and so no queue */
    sf_link decoding;                        /* batches whose images have not been awaited */
};

struct sf_batch {
    sf_borrowed borrowed;
    sf_unpacked unpacked;
    sf_gaps gaps;
    /* While it is in its feed's `decoding`. */
    sf_link link;
    sf_decode_pool *decode_pool;
    sf_decode_job *decode_job;
};

#endif
