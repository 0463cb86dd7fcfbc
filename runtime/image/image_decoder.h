/* The image pipeline of the C interface and of Python: it finds each sample's image field, derives
 * the seed of its crop, and has a decode pool read the image straight from the arena.
 *
 * A job goes: open, add its images, start, wait, read the results, close. The server reuses a
 * batch's part of the arena once the batch is released, so stop or close the job before that.
 *
 * One thread at a time may use a decoder and its jobs. The exception is sf_image_job_wait(), which
 * may run beside any call except closing that job or its decoder. */
#ifndef SF_RUNTIME_IMAGE_IMAGE_DECODER_H
#define SF_RUNTIME_IMAGE_IMAGE_DECODER_H

#include "runtime/client/unpack.h"
#include "runtime/image/decode_pool.h"

/** It must not be moved after sf_image_decoder_init(). */
typedef struct {
    const sf_image_spec *views; /* borrowed */
    uint32_t view_count, threads;
    sf_decode_pool *pool; /* opened by the first job, and again after a fork */
    sf_link active_jobs;
} sf_image_decoder;

/** The decoding of one batch. A zeroed job counts as closed. An open one must not be moved. */
typedef struct {
    sf_link link; /* in the decoder's active_jobs, until the job is stopped */
    sf_decode_pool *pool;
    sf_decode_job *work; /* work->items has each image's result after the wait */
    uint32_t view_count;
    uint64_t seed, epoch;
} sf_image_job;

/** With no threads, sf_image_job_wait() decodes in the calling thread. */
void sf_image_decoder_init(sf_image_decoder *decoder, const sf_image_spec *views,
                           uint32_t view_count, uint32_t threads);
/** Stop all jobs, waiting only for the images that have begun. Afterwards no job reads the arena
 * or writes pixels. Their owners still have to close them. */
void sf_image_decoder_stop(sf_image_decoder *decoder);
/** Stop all jobs and end the threads. A later job starts new ones. */
void sf_image_decoder_close(sf_image_decoder *decoder);

/** Make a closed job ready for `count` images, whose crops follow from the stream's seed and the
 * epoch. Returns 0, or a negative cause and leaves the job closed. */
int sf_image_job_open(sf_image_job *job, sf_image_decoder *decoder, size_t count, uint64_t seed,
                      uint64_t epoch, sf_failure *failure);
/** Stop the job and free its results. Does nothing if it is closed already. */
void sf_image_job_close(sf_image_job *job);
/** Whether the job is open, has not been stopped, and is not the parent's of a forked child. */
bool sf_image_job_is_active(const sf_image_job *job);

/** Make a field of image `index` the first of `alternatives`, such as "jpg;png", that a sample of
 * `batch` has. Its bytes are not copied. Returns false if the sample has none of them. An image
 * that is never set fails like an empty file, and so does a field that sf_unpacked_check_file()
 * refuses. */
bool sf_image_job_set_sample(sf_image_job *job, size_t index, uint32_t field,
                             const sf_unpacked *batch, const sf_unpacked_sample *sample,
                             const char *alternatives);
/** Make a field of image `index` these bytes, with the crop of the sample at `position` in the
 * epoch. */
void sf_image_job_set_bytes(sf_image_job *job, size_t index, uint32_t field, sf_image_file file,
                            uint64_t position);

/** Begin an active job. For each of its views, `pixels` has room for all images. */
void sf_image_job_start(sf_image_job *job, void *const *pixels);
/** Returns true once a started job is finished or stopped, and false after about timeout_ms. */
bool sf_image_job_wait(sf_image_job *job, uint32_t timeout_ms);

#endif
