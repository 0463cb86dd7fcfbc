/* A pool of threads that decode images. All of them work on the oldest job, one image each, so
 * batches finish in the order in which they were submitted. Any thread may call these functions. */
#ifndef SF_RUNTIME_IMAGE_DECODE_POOL_H
#define SF_RUNTIME_IMAGE_DECODE_POOL_H

#include "io/base/failure.h"
#include "io/base/list.h"
#include "runtime/image/decode_context.h"

#define SF_MAX_IMAGE_THREADS 1024

typedef struct sf_decode_pool sf_decode_pool;

/** One sample's images to decode, and the result. */
typedef struct {
    sf_image_file *files; /* one for each field */
    uint64_t seed;        /* from sf_crop_seed() */

    /* The pool sets these. */
    int cause;          /* 0, SF_CAUSE_DATA for a damaged image, or SF_CAUSE_SYSTEM */
    uint32_t field;     /* that has failed */
    bool is_over_limit; /* the image was refused for its size or its number of scans */
    char reason[155];
} sf_decode_item;

/** A batch of images. The caller owns the job, the items' data and `out`, and must keep them
 * unchanged until the job is finished or withdrawn. */
typedef struct {
    const sf_image_spec *views; /* NULL for the pool's; or as many others, of the same fields */
    uint8_t *out[SF_MAX_VIEWS]; /* for each view, room for `count` images, one after another */
    size_t count;

    /* The pool's lock guards these. */
    sf_link link;
    size_t begun, finished;
    bool is_withdrawn;

    sf_decode_item items[];
} sf_decode_job;

/** Start `threads` threads. With none, sf_decode_pool_wait() decodes in the calling thread.
 * `views` must outlive the pool. Returns 0 or a negative cause. */
int sf_decode_pool_open(const sf_image_spec *views, uint32_t view_count, uint32_t threads,
                        sf_decode_pool **out, sf_failure *failure);
/** Finish the queued jobs, join the threads and free the pool. Does nothing if `pool` is NULL. */
void sf_decode_pool_close(sf_decode_pool *pool);
/** Returns false in a forked child, which has none of the threads and may only close the pool. */
bool sf_decode_pool_is_own(const sf_decode_pool *pool);

/** Returns a job with empty files, which the caller frees with free(), or NULL. */
sf_decode_job *sf_decode_job_new(size_t count, uint32_t fields);

/** Queue a job without waiting for it. */
void sf_decode_pool_submit(sf_decode_pool *pool, sf_decode_job *job);
/** Returns true once the job is finished or withdrawn, and false after about timeout_ms. */
bool sf_decode_pool_wait(sf_decode_pool *pool, sf_decode_job *job, uint32_t timeout_ms);
/** Drop the job's remaining images, and wait for those that have begun. Afterwards the pool neither
 * reads the job's data nor writes its output. */
void sf_decode_pool_withdraw(sf_decode_pool *pool, sf_decode_job *job);

#endif
