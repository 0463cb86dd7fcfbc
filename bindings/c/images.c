/* Decoding the images of borrowed batches. */
#include "bindings/c/internal.h"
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
    if (batch->commission && sf_studio_is_own(batch->studio))
        sf_studio_withdraw(batch->studio, batch->commission);
    sf_link_remove(&batch->link);
    free(batch->commission);
    batch->commission = NULL;
    sf_mending_close(&batch->mending);
}

static void close_studio(sf_feed *feed)
{
    for (sf_link *link; feed->studio && (link = sf_list_pop(&feed->decoding));)
        sf_batch_abandon_images(SF_CONTAINER(link, sf_batch, link));
    sf_studio_close(feed->studio);
    sf_studio_close(feed->substitutes_studio);
    feed->studio = feed->substitutes_studio = NULL;
}

void sf_feed_close_images(sf_feed *feed)
{
    close_studio(feed);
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

static int find_picture(const sf_feed *feed, const sf_batch *batch, size_t row, sf_picture *out,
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
    *out = (sf_picture){.data = field.data, .bytes = field.bytes, .seed = seed};
    return 0;
}

static int submit(sf_feed *feed, sf_batch *batch, void *pixels, sf_failure *failure)
{
    if (!feed->image_field)
        return sf_fail(failure, SF_CAUSE_SETTING, "the feed was opened without image settings");
    sf_batch_abandon_images(batch);
    if (feed->studio && !sf_studio_is_own(feed->studio))
        close_studio(feed);
    int rc = feed->studio
                 ? 0
                 : sf_studio_open(&feed->image_spec, feed->image_threads, &feed->studio, failure);
    if (rc < 0)
        return rc;
    sf_commission *commission = sf_commission_new(sf_batch_size(batch), pixels);
    if (!commission)
        return sf_fail_memory(failure);
    for (size_t i = 0; i < commission->count; i++) {
        if (find_picture(feed, batch, i, &commission->pictures[i], failure) < 0) {
            free(commission);
            return SF_CAUSE_DATA;
        }
    }
    batch->studio = feed->studio;
    batch->commission = commission;
    sf_list_append(&feed->decoding, &batch->link);
    sf_studio_submit(feed->studio, commission);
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
    int rc = feed->substitutes_studio
                 ? 0
                 : sf_studio_open(&feed->image_spec, 0, &feed->substitutes_studio, failure);
    if (rc < 0)
        return rc;
    sf_commission *one =
        sf_commission_new(1, self->batch->commission->out + row * sf_feed_image_bytes(feed));
    if (!one)
        return sf_fail_memory(failure);
    rc = find_picture(feed, self->batch, row, one->pictures, failure);
    if (rc == 0) {
        sf_studio_submit(feed->substitutes_studio, one);
        while (!sf_studio_wait(feed->substitutes_studio, one, UINT32_MAX)) {
        }
        if ((rc = one->pictures->cause) < 0)
            sf_failure_set(failure, rc, "%s", one->pictures->reason);
    }
    free(one);
    return rc;
}

static int find_gaps(sf_feed *feed, sf_batch *batch, sf_failure *failure)
{
    for (uint32_t row = 0; row < batch->commission->count; row++) {
        const sf_picture *picture = &batch->commission->pictures[row];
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
        if (sf_mending_add(&batch->mending, &feed->client, &batch->borrowed, row, failure) < 0)
            return SF_CAUSE_SYSTEM;
    }
    return 0;
}

static int replace_failures(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms,
                            sf_failure *failure)
{
    const sf_substitution *search = &batch->mending.search;
    int rc = sf_substitution_is_done(search) ? find_gaps(feed, batch, failure) : 0;
    if (rc < 0 || sf_substitution_is_done(search))
        return rc;
    image_judge judge = {{judge_image}, feed, batch};
    return sf_mending_run(&batch->mending, &feed->neighbors, &batch->borrowed, &batch->unpacked,
                          &judge.judge, timeout_ms, failure);
}

static bool await(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms)
{
    sf_client_note_doing(&feed->client, SF_DOING_WORK);
    bool is_done = sf_studio_wait(batch->studio, batch->commission, timeout_ms);
    sf_client_note_doing(&feed->client, SF_DOING_TRAINING);
    return is_done;
}

int sf_feed_await_images(sf_feed *feed, sf_batch *batch, uint32_t timeout_ms, sf_error *err)
{
    sf_failure failure;
    int rc;
    if (!batch->commission || !sf_studio_is_own(batch->studio))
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
