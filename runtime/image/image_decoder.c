#include "runtime/image/image_decoder.h"

#include "runtime/image/crop.h"

#include <stdlib.h>

void sf_image_decoder_init(sf_image_decoder *decoder, const sf_image_spec *views,
                           uint32_t view_count, uint32_t threads)
{
    *decoder = (sf_image_decoder){.views = views, .view_count = view_count, .threads = threads};
    sf_list_init(&decoder->active_jobs);
}

bool sf_image_job_is_active(const sf_image_job *job)
{
    return sf_link_listed(&job->link) && sf_decode_pool_is_own(job->pool);
}

void sf_image_decoder_stop(sf_image_decoder *decoder)
{
    for (sf_link *link; decoder->pool && (link = sf_list_pop(&decoder->active_jobs));) {
        if (sf_decode_pool_is_own(decoder->pool))
            sf_decode_pool_withdraw(decoder->pool, SF_CONTAINER(link, sf_image_job, link)->work);
    }
}

void sf_image_decoder_close(sf_image_decoder *decoder)
{
    sf_image_decoder_stop(decoder);
    sf_decode_pool_close(decoder->pool);
    decoder->pool = NULL;
}

int sf_image_job_open(sf_image_job *job, sf_image_decoder *decoder, size_t count, uint64_t seed,
                      uint64_t epoch, sf_failure *failure)
{
    if (decoder->pool && !sf_decode_pool_is_own(decoder->pool))
        sf_image_decoder_close(decoder);
    if (!decoder->pool) {
        int rc = sf_decode_pool_open(decoder->views, decoder->view_count, decoder->threads,
                                     &decoder->pool, failure);
        if (rc < 0)
            return rc;
    }
    sf_decode_job *work =
        sf_decode_job_new(count, sf_image_field_count(decoder->views, decoder->view_count));
    if (!work)
        return sf_fail_memory(failure);
    *job = (sf_image_job){.pool = decoder->pool,
                          .work = work,
                          .view_count = decoder->view_count,
                          .seed = seed,
                          .epoch = epoch};
    sf_list_append(&decoder->active_jobs, &job->link);
    return 0;
}

void sf_image_job_close(sf_image_job *job)
{
    if (sf_image_job_is_active(job))
        sf_decode_pool_withdraw(job->pool, job->work);
    sf_link_remove(&job->link);
    free(job->work);
    job->work = NULL;
}

void sf_image_job_set_bytes(sf_image_job *job, size_t index, uint32_t field, sf_image_file file,
                            uint64_t position)
{
    job->work->items[index].files[field] = file;
    job->work->items[index].seed = sf_crop_seed(job->seed, job->epoch, position);
}

bool sf_image_job_set_sample(sf_image_job *job, size_t index, uint32_t field,
                             const sf_unpacked *batch, const sf_unpacked_sample *sample,
                             const char *alternatives)
{
    const sf_unpacked_field *found = sf_unpacked_find(batch, sample, alternatives);
    sf_failure failure;
    if (found && sf_unpacked_check_file(found, &failure) == 0)
        sf_image_job_set_bytes(job, index, field, (sf_image_file){found->data, found->bytes},
                               sample->descriptor.position);
    return found != NULL;
}

void sf_image_job_start(sf_image_job *job, void *const *pixels)
{
    for (uint32_t view = 0; view < job->view_count; view++)
        job->work->out[view] = pixels[view];
    sf_decode_pool_submit(job->pool, job->work);
}

bool sf_image_job_wait(sf_image_job *job, uint32_t timeout_ms)
{
    return sf_decode_pool_wait(job->pool, job->work, timeout_ms);
}
