/* Decoding the images of borrowed batches. */
#include "bindings/c/internal.h"
#include "io/tar/fields.h"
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
}

static void close_studio(sf_feed *feed)
{
    for (sf_link *link; feed->studio && (link = sf_list_pop(&feed->decoding));)
        sf_batch_abandon_images(SF_CONTAINER(link, sf_batch, link));
    sf_studio_close(feed->studio);
    feed->studio = NULL;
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
    uint32_t shard = batch->borrowed.unpacked.samples[sample].descriptor.shard;
    sf_failure_prefix(failure, "%s, sample '%.200s'",
                      sf_shard_label(&feed->client.open.stream, shard).text,
                      sf_batch_key(batch, sample));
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
        sf_field field = sf_batch_find(batch, i, feed->image_field);
        if (!field.data) {
            free(commission);
            sf_failure_set(failure, SF_CAUSE_DATA,
                           "has no field '%.100s'; required_fields leaves such samples out",
                           feed->image_field);
            name_sample(feed, batch, i, failure);
            return SF_CAUSE_DATA;
        }
        uint64_t seed = sf_crop_seed(feed->client.open.stream.order.seed, batch->epoch,
                                     sf_batch_position(batch, i));
        commission->pictures[i] =
            (sf_picture){.data = field.data, .bytes = field.bytes, .seed = seed};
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

/* The next one from `from` on, in a circle; or the count if there is none. */
static size_t next_sound(const sf_commission *commission, size_t from)
{
    for (size_t i = from; i < from + commission->count; i++) {
        if (commission->pictures[i % commission->count].cause == 0)
            return i % commission->count;
    }
    return commission->count;
}

static int deal_with_failures(sf_feed *feed, sf_batch *batch, sf_failure *failure)
{
    const sf_commission *commission = batch->commission;
    sf_unpacked_sample *samples = batch->borrowed.unpacked.samples;
    size_t bytes = sf_feed_image_bytes(feed);
    for (size_t i = 0, donor = 0; i < commission->count; i++) {
        const sf_picture *picture = &commission->pictures[i];
        if (picture->cause == 0)
            continue;
        sf_failure_set(failure, picture->cause, "%s", picture->reason);
        name_sample(feed, batch, i, failure);
        if (picture->cause != SF_CAUSE_DATA || !feed->client.open.stream.skips_damage)
            return picture->cause;
        feed->client.mended = *failure;
        feed->client.skipped += !samples[i].descriptor.pad;
        if ((donor = next_sound(commission, donor)) == commission->count) {
            memset(commission->out + i * bytes, 0, bytes);
        } else {
            memcpy(commission->out + i * bytes, commission->out + donor * bytes, bytes);
            samples[i] = samples[donor++];
        }
        samples[i].descriptor.pad = true;
    }
    return 0;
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
        return SF_ETIMEOUT;
    else
        rc = deal_with_failures(feed, batch, &failure);
    sf_batch_abandon_images(batch);
    return sf_report(rc, &failure, err);
}
