#include "runtime/server/stream/consumer.h"

#include "runtime/server/report/warnings.h"

#include <stdlib.h>

sf_server_feed *sf_server_feed_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring)
{
    sf_server_feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return NULL;
    feed->stream = stream;
    feed->spec = *spec;
    feed->lanes = calloc(stream->part_count, sizeof(sf_lanes *));
    feed->parcels = calloc(spec->split.batch_size, sizeof *feed->parcels);
    if (!feed->lanes || !feed->parcels || !sf_outbox_open(&feed->outbox, ring, &stream->store)) {
        sf_server_feed_close(feed);
        return NULL;
    }
    sf_list_append(&stream->feeds, &feed->link);
    stream->budget.knows_lanes = false;
    sf_stream_wake(stream, 0);
    return feed;
}

void sf_server_feed_stop(sf_server_feed *feed)
{
    for (uint32_t i = 0; feed->lanes && i < feed->stream->part_count; i++) {
        sf_lanes_close(feed->lanes[i]);
        feed->lanes[i] = NULL;
    }
    sf_lanes_close(feed->next_lanes);
    feed->next_lanes = NULL;
    feed->running = false;
    feed->short_since_ms = 0;
}

void sf_server_feed_close(sf_server_feed *feed)
{
    if (!feed)
        return;
    sf_link_remove(&feed->link);
    feed->stream->budget.knows_lanes = false;
    sf_stream_wake(feed->stream, 0);
    sf_server_feed_stop(feed);
    sf_outbox_close(&feed->outbox);
    sf_slicer_close(&feed->slicer);
    sf_mixer_close(&feed->mixer);
    free(feed->parcels);
    free(feed->lanes);
    free(feed->start);
    free(feed);
}

void sf_server_feed_start(sf_server_feed *feed, sf_start *start)
{
    sf_budget *budget = &feed->stream->budget;
    budget->feeds_started += !feed->has_started && !feed->spec.is_search;
    feed->has_started = true;
    budget->feeds_expected = (uint32_t)sf_max(budget->feeds_expected, feed->spec.local_ranks);
    sf_server_feed_stop(feed);
    sf_outbox_retract(&feed->outbox);
    free(feed->start);
    feed->start = start;
    feed->generation = start->generation;
    feed->failure.cause = 0;
    sf_stream_wake(feed->stream, 0);
}

void sf_server_feed_fail(sf_server_feed *feed, const sf_failure *failure)
{
    feed->failure = *failure;
    sf_server_feed_stop(feed);
    sf_stream_wake(feed->stream, 0);
}

void sf_server_feed_fail_for_memory(sf_server_feed *feed)
{
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SYSTEM, "the server is out of memory");
    sf_server_feed_fail(feed, &failure);
}

static bool open_slicing(sf_server_feed *feed)
{
    const sf_stream *stream = feed->stream;
    if (feed->slicer.picks || feed->mixer.picks)
        return true;
    if (sf_server_feed_weaves(feed))
        return sf_slicer_open(&feed->slicer, &feed->spec.split, stream->parts->order.lanes);
    uint32_t lanes[SF_MAX_SOURCES];
    for (uint32_t i = 0; i < stream->part_count; i++)
        lanes[i] = stream->parts[i].order.lanes;
    return sf_mixer_open(&feed->mixer, &feed->spec.split, &stream->schedule, lanes);
}

/* Such a feed jumps about, so each of its batches is planned only when it is asked for. */
static bool is_lookup(const sf_server_feed *feed)
{
    return feed->spec.is_search || feed->stream->open.stream.order.mode == SF_ORDER_LOOKUP;
}

static void begin(sf_server_feed *feed, const sf_start *start)
{
    sf_stream *stream = feed->stream;
    feed->epoch = start->epoch;
    feed->position = sf_server_feed_epoch_start(feed) + start->position;
    feed->arriving = feed->position > 0;
    feed->active_ms = sf_reactor_now_ms(stream->reactor);
    if (start->generation == 0 || start->epoch >= feed->spec.end_epoch)
        return;
    bool jumps =
        start->mark_count > 0 || (feed->arriving && stream->datasets->catalog) || is_lookup(feed);
    feed->pace = jumps ? SF_PACE_FIRST_BATCH : SF_PACE_FULL;
    feed->running = open_slicing(feed);
    for (uint32_t i = 0; feed->running && i < stream->part_count; i++) {
        if (stream->parts[i].by_sample)
            continue;
        feed->lanes[i] = sf_lanes_open(&stream->store, &stream->parts[i], &feed->spec.split,
                                       start->epoch, (const void *)(start + 1), start->mark_count);
        feed->running = feed->lanes[i] != NULL;
    }
    if (feed->running)
        sf_notices_of_start(feed, start->mark_count > 0);
    else
        sf_server_feed_fail_for_memory(feed);
}

static void announce(sf_server_feed *feed)
{
    sf_stream *stream = feed->stream;
    sf_ring *ring = feed->outbox.ring;
    if (!sf_ring_has_announced(ring, SF_NEWS_SURVEY)) {
        ring->control->findings = stream->findings;
        sf_ring_announce(ring, SF_NEWS_SURVEY, &stream->failure);
    }
    if (!feed->count_asked)
        return;
    sf_failure failure = stream->failure;
    uint64_t samples = 0;
    int rc = stream->ready ? sf_stream_count(stream, &samples, &failure) : failure.cause;
    if (rc == SF_PENDING)
        return;
    feed->count_asked = stream->budget.knows_lanes = false;
    stream->store.saw_failure |= rc < 0 && rc != SF_CAUSE_SETTING;
    ring->control->epoch_samples = samples;
    sf_ring_announce(ring, SF_NEWS_COUNT, rc < 0 ? &failure : NULL);
}

void sf_server_feed_refresh(sf_server_feed *feed)
{
    sf_stream *stream = feed->stream;
    if (sf_outbox_collect(&feed->outbox)) {
        feed->active_ms = sf_reactor_now_ms(stream->reactor);
        feed->short_since_ms = 0;
    }
    sf_notices_of_damage(feed);
    if (!stream->ready && !stream->failure.cause)
        return;
    announce(feed);
    if (feed->pace == SF_PACE_PAUSED && sf_outbox_is_awaited(&feed->outbox))
        feed->pace = is_lookup(feed) ? SF_PACE_FIRST_BATCH : SF_PACE_FULL;
    if (feed->start) {
        if (!stream->failure.cause)
            begin(feed, feed->start);
        else
            sf_server_feed_fail(feed, &stream->failure);
        free(feed->start);
        feed->start = NULL;
    }
    if (feed->outbox.failed)
        sf_server_feed_stop(feed);
    for (uint32_t i = 0; i < stream->part_count; i++) {
        if (feed->lanes[i])
            sf_lanes_count(feed->lanes[i]);
    }
    if (feed->next_lanes)
        sf_lanes_count(feed->next_lanes);
}

void sf_server_feed_report(sf_server_feed *feed)
{
    sf_stream *stream = feed->stream;
    sf_ring *ring = feed->outbox.ring;
    sf_notices_pass_on(feed);

    /* Sleep until half of the queue is used up, unless someone is short of memory. */
    uint64_t queued = ring->published - feed->outbox.freed;
    queued -= sf_min(queued, feed->spec.held_batches - 1 + 2 * sf_ring_search_steps(ring));
    uint64_t releases = stream->budget.pressed ? 1 : sf_max(queued / 2, 1);
    if (!sf_ring_wake_at(ring, feed->outbox.freed + releases))
        sf_stream_wake(stream, 0);
}
