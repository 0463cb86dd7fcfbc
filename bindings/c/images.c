#include "bindings/c/images.h"

#include "bindings/c/error.h"
#include "bindings/c/image_settings.h"
#include "bindings/c/settings.h"
#include "io/formats/fields.h"

int sf_feed_open_images(sf_feed *feed, const sf_settings *of_feed, sf_failure *failure)
{
    sf_image_settings settings;
    if (!of_feed->image)
        return 0;
    if (sf_image_settings_read(of_feed->image, &settings, &feed->image_spec, failure) < 0)
        return SF_CAUSE_SETTING;
    const char *field = settings.field ? settings.field : "";
    if ((!*field || sf_settings_name_tars(of_feed)) && sf_field_check(field, failure) < 0)
        return SF_CAUSE_SETTING;
    sf_image_decoder_init(&feed->images, &feed->image_spec, 1, settings.threads);
    sf_image_decoder_init(&feed->substitute_images, &feed->image_spec, 1, 0);
    feed->image_field = strdup(field);
    return feed->image_field ? 0 : sf_fail_memory(failure);
}

void sf_feed_close_images(sf_feed *feed)
{
    sf_image_decoder_close(&feed->images);
    sf_image_decoder_close(&feed->substitute_images);
    free(feed->image_field);
}

void sf_batch_abandon_images(sf_batch *batch)
{
    sf_image_job_close(&batch->images);
    sf_gaps_close(&batch->gaps);
}

size_t sf_feed_image_bytes(const sf_feed *feed)
{
    return sf_image_spec_bytes(&feed->image_spec);
}

static void name_sample(const sf_feed *feed, const sf_batch *batch, size_t sample,
                        sf_failure *failure)
{
    uint32_t shard = batch->unpacked.samples[sample].descriptor.shard;
    sf_failure_prefix(failure, "%s, sample '%.200s'",
                      sf_shard_label(&feed->client.open.stream, shard).text,
                      sf_batch_key(batch, sample));
}

/* Start `job` on `count` rows of the batch. After a failure the job is closed. */
static int start_rows(const sf_feed *feed, sf_image_decoder *decoder, sf_image_job *job,
                      const sf_batch *batch, size_t first_row, size_t count, void *pixels,
                      sf_failure *failure)
{
    int rc = sf_image_job_open(job, decoder, count, feed->client.open.stream.order.seed,
                               batch->borrowed.epoch, failure);
    if (rc < 0)
        return rc;
    for (size_t i = 0; i < count; i++) {
        if (sf_image_job_set_sample(job, i, 0, &batch->unpacked,
                                    &batch->unpacked.samples[first_row + i], feed->image_field))
            continue;
        sf_image_job_close(job);
        sf_failure_set(failure, SF_CAUSE_DATA,
                       "has no field '%.100s'; required_fields leaves such samples out",
                       feed->image_field);
        name_sample(feed, batch, first_row + i, failure);
        return SF_CAUSE_DATA;
    }
    sf_image_job_start(job, &pixels);
    return 0;
}

static int submit(sf_feed *feed, sf_batch *batch, void *pixels, sf_failure *failure)
{
    if (!feed->image_field)
        return sf_fail(failure, SF_CAUSE_SETTING, "the feed was opened without image settings");
    sf_batch_abandon_images(batch);
    return start_rows(feed, &feed->images, &batch->images, batch, 0, sf_batch_size(batch), pixels,
                      failure);
}

int sf_feed_decode_images(sf_feed *feed, sf_batch *batch, void *pixels, sf_error *err)
{
    sf_failure failure;
    return sf_report(submit(feed, batch, pixels, &failure), &failure, err);
}

typedef struct {
    sf_judge judge;
    sf_feed *feed;
    sf_batch *batch;
} image_judge;

/* A candidate is good if its image can be decoded, which also fills the gap's pixels. */
static int judge_image(sf_judge *judge, uint32_t row, sf_failure *failure)
{
    const image_judge *self = SF_CONTAINER(judge, image_judge, judge);
    sf_feed *feed = self->feed;
    uint8_t *pixels = self->batch->images.work->out[0] + row * sf_feed_image_bytes(feed);
    sf_image_job job;
    int rc = start_rows(feed, &feed->substitute_images, &job, self->batch, row, 1, pixels, failure);
    if (rc < 0)
        return rc;
    while (!sf_image_job_wait(&job, UINT32_MAX)) {
    }
    if ((rc = job.work->items->cause) < 0)
        sf_failure_set(failure, rc, "%s", job.work->items->reason);
    sf_image_job_close(&job);
    return rc;
}

static int find_gaps(sf_feed *feed, sf_batch *batch, sf_failure *failure)
{
    for (uint32_t row = 0; row < batch->images.work->count; row++) {
        const sf_decode_item *item = &batch->images.work->items[row];
        if (item->cause == 0)
            continue;
        const sf_unpacked_field *field =
            sf_unpacked_find(&batch->unpacked, &batch->unpacked.samples[row], feed->image_field);
        if (sf_unpacked_check_file(field, failure) == 0)
            sf_failure_set(failure, item->cause, "%s", item->reason);
        else
            sf_failure_prefix(failure, "the image '%.100s'", feed->image_field);
        name_sample(feed, batch, row, failure);
        if (item->cause != SF_CAUSE_DATA || !feed->client.open.stream.skips_damage)
            return item->cause;
        /* A pad is not counted: it repeats a sample, or fills a slot that was counted before. */
        if (!sf_batch_is_pad(batch, row)) {
            feed->skipped = *failure;
            feed->client.skipped++;
        }
        if (sf_gaps_add(&batch->gaps, &feed->client, &batch->borrowed, row, failure) < 0)
            return SF_CAUSE_SYSTEM;
    }
    return 0;
}

static int replace_failures(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms,
                            sf_failure *failure)
{
    const sf_substitution *search = &batch->gaps.search;
    int rc = sf_substitution_is_done(search) ? find_gaps(feed, batch, failure) : 0;
    if (rc < 0 || sf_substitution_is_done(search))
        return rc;
    image_judge judge = {{judge_image}, feed, batch};
    return sf_gaps_fill(&batch->gaps, &feed->neighbors, &batch->borrowed, &batch->unpacked,
                        &judge.judge, timeout_ms, failure);
}

static bool await(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms)
{
    sf_client_note_activity(&feed->client, SF_ACTIVITY_WORK);
    bool is_done = sf_image_job_wait(&batch->images, timeout_ms);
    sf_client_note_activity(&feed->client, SF_ACTIVITY_TRAINING);
    return is_done;
}

int sf_feed_await_images(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms, sf_error *err)
{
    sf_failure failure;
    int rc;
    if (!sf_image_job_is_active(&batch->images))
        rc = sf_fail(&failure, SF_CAUSE_SETTING, "the batch's images are not being decoded");
    else if (!await(feed, batch, timeout_ms))
        rc = SF_CLIENT_TIMEOUT;
    else
        rc = replace_failures(feed, batch, timeout_ms, &failure);
    if (rc == SF_CLIENT_TIMEOUT)
        return SF_ETIMEOUT;
    sf_neighbors_end_batch(&feed->neighbors, rc < 0 || sf_borrowed_slot(&batch->borrowed)->last);
    sf_batch_abandon_images(batch);
    return sf_report(rc, &failure, err);
}
