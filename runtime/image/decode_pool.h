/* Threads that render images. All of them work on the oldest commission, an image each. Any thread
 * may call these. */
#ifndef SF_RUNTIME_IMAGE_DECODE_POOL_H
#define SF_RUNTIME_IMAGE_DECODE_POOL_H

#include "io/base/failure.h"
#include "io/base/list.h"
#include "runtime/image/spec.h"

#define SF_MAX_IMAGE_THREADS 1024

typedef struct sf_decode_pool sf_decode_pool;

typedef struct {
    const uint8_t *data;
    size_t bytes;
    uint64_t seed;
    /* The result. */
    int cause;
    char reason[156];
} sf_decode_item;

/** A batch of images. It, their data and `out` must stay until it is done or withdrawn. */
typedef struct {
    uint8_t *out;
    size_t count;
    /* The studio's, under its lock. */
    sf_link link;
    size_t begun, finished;
    sf_decode_item pictures[];
} sf_decode_job;

/** With no threads, whoever waits does the work. */
int sf_decode_pool_open(const sf_image_spec *spec, uint32_t threads, sf_decode_pool **out,
                        sf_failure *failure);
/** What was submitted is done first. Takes NULL. */
void sf_decode_pool_close(sf_decode_pool *decode_pool);
/** False in a forked child, which has none of the threads and can only close it. */
bool sf_decode_pool_is_own(const sf_decode_pool *decode_pool);

/** Zeroed, from malloc; or NULL. */
sf_decode_job *sf_decode_job_new(size_t count, void *out);

void sf_decode_pool_submit(sf_decode_pool *decode_pool, sf_decode_job *decode_job);
/** Returns whether it is done, after at most about so long. */
bool sf_decode_pool_wait(sf_decode_pool *decode_pool, sf_decode_job *decode_job,
                         uint32_t timeout_ms);
/** Waits only for the images that have begun. */
void sf_decode_pool_withdraw(sf_decode_pool *decode_pool, sf_decode_job *decode_job);

#endif
