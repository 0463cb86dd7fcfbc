/* Decoding the images of borrowed batches. */
#include "bindings/c/images.h"

#include "bindings/c/error.h"
#include "bindings/c/image_settings.h"
#include "io/formats/fields.h"
#include "runtime/image/crop.h"

int sf_feed_open_images(sf_feed *feed, const sf_image_settings *given, sf_failure *failure)
{
    sf_image_settings settings;
    sf_list_init(&feed->decoding);
    if (!given)
        return 0;
    if (sf_image_settings_read(given, &settings, &feed->image_spec, failure) < 0 ||
        sf_field_check(settings.field ? settings.field : "", failure) < 0)
        return SF_CAUSE_SETTING;
    feed->image_threads = settings.threads;
    feed->image_field = strdup(settings.field ? settings.field : "");
    return feed->image_field ? 0 : sf_fail_memory(failure);
}

void sf_batch_abandon_images(sf_batch *batch)
{
    if (batch->decode_job && sf_decode_pool_is_own(batch->decode_pool))
        sf_decode_pool_withdraw(batch->decode_pool, batch->decode_job);
    sf_link_remove(&batch->link);
    free(batch->decode_job);
    batch->decode_job = NULL;
    sf_gaps_close(&batch->gaps);
}

static void close_decode_pool(sf_feed *feed)
{
    for (sf_link *link; feed->decode_pool && (link = sf_list_pop(&feed->decoding));)
        sf_batch_abandon_images(SF_CONTAINER(link, sf_batch, link));
    sf_decode_pool_close(feed->decode_pool);
    sf_decode_pool_close(feed->substitutes_decode_pool);
    feed->decode_pool = feed->substitutes_decode_pool = NULL;
}

void sf_feed_close_images(sf_feed *feed)
{
    close_decode_pool(feed);
    free(feed->image_field);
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

static int find_picture(const sf_feed *feed, const sf_batch *batch, size_t row, sf_decode_item *out,
                        sf_failure *failure)
{
    sf_field field = sf_batch_find(batch, row, feed->image_field);
    if (!field.data) {
        sf_failure_set(failure, SF_CAUSE_DATA,
                       "has no field '%.100s'; required_fields leaves such samples out",
                       feed->image_field);
        name_sample(feed, batch, row, failure);
        return SF_CAUSE_DATA;
    }
    uint64_t seed = sf_crop_seed(feed->client.open.stream.order.seed, batch->borrowed.epoch,
                                 sf_batch_position(batch, row));
    *out = (sf_decode_item){.data = field.data, .bytes = field.bytes, .seed = seed};
    return 0;
}

static int submit(sf_feed *feed, sf_batch *batch, void *pixels, sf_failure *failure)
{
    if (!feed->image_field)
        return sf_fail(failure, SF_CAUSE_SETTING, "the feed was opened without image settings");
    sf_batch_abandon_images(batch);
    if (feed->decode_pool && !sf_decode_pool_is_own(feed->decode_pool))
        close_decode_pool(feed);
    int rc = feed->decode_pool ? 0
                               : sf_decode_pool_open(&feed->image_spec, feed->image_threads,
                                                     &feed->decode_pool, failure);
    if (rc < 0)
        return rc;
    sf_decode_job *decode_job = sf_decode_job_new(sf_batch_size(batch), pixels);
    if (!decode_job)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < decode_job->count; i++) {
        if (find_picture(feed, batch, i, &decode_job->pictures[i], failure) < 0) {
            free(decode_job);
            return SF_CAUSE_DATA;
        }
    }
    batch->decode_pool = feed->decode_pool;
    batch->decode_job = decode_job;
    sf_list_append(&feed->decoding, &batch->link);
    sf_decode_pool_submit(feed->decode_pool, decode_job);
    return 0;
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
    int rc =
        feed->substitutes_decode_pool
            ? 0
            : sf_decode_pool_open(&feed->image_spec, 0, &feed->substitutes_decode_pool, failure);
    if (rc < 0)
        return rc;
    sf_decode_job *one =
        sf_decode_job_new(1, self->batch->decode_job->out + row * sf_feed_image_bytes(feed));
    if (!one)
        return sf_fail_memory(failure);
    rc = find_picture(feed, self->batch, row, one->pictures, failure);
    if (rc == 0) {
        sf_decode_pool_submit(feed->substitutes_decode_pool, one);
        while (!sf_decode_pool_wait(feed->substitutes_decode_pool, one, UINT32_MAX)) {
        }
        if ((rc = one->pictures->cause) < 0)
            sf_failure_set(failure, rc, "%s", one->pictures->reason);
    }
    free(one);
    return rc;
}

static int find_gaps(sf_feed *feed, sf_batch *batch, sf_failure *failure)
{
    for (uint32_t row = 0; row < batch->decode_job->count; row++) {
        const sf_decode_item *picture = &batch->decode_job->pictures[row];
        if (picture->cause == 0)
            continue;
        sf_failure_set(failure, picture->cause, "%s", picture->reason);
        name_sample(feed, batch, row, failure);
        if (picture->cause != SF_CAUSE_DATA || !feed->client.open.stream.skips_damage)
            return picture->cause;
        /* A substitute for damaged headers is only a candidate, and its slot has been counted. */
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
    bool is_done = sf_decode_pool_wait(batch->decode_pool, batch->decode_job, timeout_ms);
    sf_client_note_activity(&feed->client, SF_ACTIVITY_TRAINING);
    return is_done;
}

int sf_feed_await_images(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms, sf_error *err)
{
    sf_failure failure;
    int rc;
    if (!batch->decode_job || !sf_decode_pool_is_own(batch->decode_pool))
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
