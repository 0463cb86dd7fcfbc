#include "runtime/feed.h"

#include <inttypes.h>
#include <stdlib.h>

/* Requests for single samples that one feed may have queued, beyond those of one batch. */
enum {
    MAX_FETCHING = 2048
};

enum {
    WARNED_MEMORY = 1,
    WARNED_RANGE = 2,
    WARNED_RECOUNT = 4,
    WARNED_NO_BATCH = 8,
    WARNED_SKIPPING = 16,
};

static bool first_time(sf_server_feed *feed, unsigned warning)
{
    bool first = !(feed->warned & warning);
    feed->warned |= warning;
    return first;
}

sf_server_feed *sf_server_feed_open(sf_stream *stream, const sf_feed_spec *spec, sf_ring *ring)
{
    sf_server_feed *feed = calloc(1, sizeof *feed);
    if (!feed)
        return NULL;
    feed->stream = stream;
    feed->spec = *spec;
    feed->parcels = calloc(spec->split.batch_size, sizeof *feed->parcels);
    if (!feed->parcels || !sf_outbox_open(&feed->outbox, ring, &stream->store)) {
        sf_server_feed_close(feed);
        return NULL;
    }
    sf_list_append(&stream->feeds, &feed->link);
    stream->tenant.max_requests = (uint32_t)sf_min(stream->tenant.max_requests, spec->max_requests);
    sf_stream_wake(stream, 0);
    return feed;
}

static void stop(sf_server_feed *feed)
{
    sf_lanes_close(feed->lanes);
    sf_lanes_close(feed->next_lanes);
    feed->lanes = feed->next_lanes = NULL;
    feed->short_since_ms = 0;
}

void sf_server_feed_close(sf_server_feed *feed)
{
    if (!feed)
        return;
    sf_link_remove(&feed->link);
    sf_stream_wake(feed->stream, 0);
    stop(feed);
    sf_outbox_close(&feed->outbox);
    sf_slicer_close(&feed->slicer);
    free(feed->parcels);
    free(feed->start);
    free(feed);
}

void sf_server_feed_start(sf_server_feed *feed, sf_start *start)
{
    sf_budget *budget = &feed->stream->budget;
    budget->feeds_started += feed->generation == 0;
    budget->feeds_expected = (uint32_t)sf_max(budget->feeds_expected, feed->spec.local_ranks);
    stop(feed);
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
    stop(feed);
    sf_stream_wake(feed->stream, 0);
}

void sf_server_feed_fail_for_memory(sf_server_feed *feed)
{
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_SYSTEM, "the server is out of memory");
    sf_server_feed_fail(feed, &failure);
}

/* Positions count from the start of the epoch, or with an epoch_size from that of epoch 0. */
static uint64_t epoch_start(const sf_server_feed *feed)
{
    return feed->epoch * feed->stream->order.settings.epoch_size;
}

static uint64_t epoch_end(const sf_server_feed *feed)
{
    uint64_t size = feed->stream->order.settings.epoch_size;
    return size ? epoch_start(feed) + size : UINT64_MAX;
}

static void warn_of_recount(sf_server_feed *feed)
{
    uint64_t samples = feed->skip_to;
    for (uint32_t turn = 0; turn < feed->lanes->count; turn++)
        samples -= sf_min(samples, feed->lanes->lengths[turn].samples);
    const sf_store *store = &feed->stream->store;
    double bytes = (double)samples * (double)sf_store_sample_bytes(store);
    double anyway = (double)feed->lanes->count * (double)sf_store_typical_bytes(store);
    if (bytes > anyway + (double)SF_GIB && first_time(feed, WARNED_RECOUNT))
        sf_ring_warn(feed->outbox.ring,
                     "to find this place in the stream, the %" PRIu64
                     " samples before it (about %.1f GiB) are being read first",
                     samples, bytes / (double)SF_GIB);
}

static void begin(sf_server_feed *feed, const sf_start *start)
{
    sf_stream *stream = feed->stream;
    feed->epoch = start->epoch;
    feed->weave = (sf_weave){0};
    feed->skip_to = epoch_start(feed) + start->position;
    feed->pace = start->mark_count > 0 ? SF_PACE_FIRST_BATCH : SF_PACE_FULL;
    feed->due_round = 0;
    feed->active_ms = sf_reactor_now_ms(stream->reactor);
    if (start->generation == 0 || start->epoch >= feed->spec.end_epoch)
        return;
    if (feed->slicer.picks || sf_slicer_open(&feed->slicer, &feed->spec.split, stream->order.lanes))
        feed->lanes = sf_lanes_open(&stream->store, start->epoch, (const void *)(start + 1),
                                    start->mark_count);
    if (feed->lanes)
        warn_of_recount(feed);
    else
        sf_server_feed_fail_for_memory(feed);
}

void sf_server_feed_refresh(sf_server_feed *feed)
{
    sf_stream *stream = feed->stream;
    if (sf_outbox_collect(&feed->outbox)) {
        feed->active_ms = sf_reactor_now_ms(stream->reactor);
        feed->short_since_ms = 0;
    }
    bool surveyed = stream->ready || stream->failure.cause;
    if (surveyed)
        sf_ring_announce(feed->outbox.ring, &stream->findings, &stream->failure);
    if (feed->pace == SF_PACE_PAUSED && sf_outbox_is_awaited(&feed->outbox))
        feed->pace = SF_PACE_FULL;
    if (feed->start && surveyed) {
        if (stream->ready)
            begin(feed, feed->start);
        else
            sf_server_feed_fail(feed, &stream->failure);
        free(feed->start);
        feed->start = NULL;
    }
    if (feed->outbox.failed)
        stop(feed);
    if (feed->lanes)
        sf_lanes_count(feed->lanes);
    if (feed->next_lanes)
        sf_lanes_count(feed->next_lanes);
}

static void stall(sf_server_feed *feed, const sf_weave *at)
{
    feed->due_round = at->round;
    feed->stalled_turn = at->turn;
    const sf_visit *awaited = feed->lanes->lane[at->turn].uncounted;
    if (!awaited || !awaited->window->failed)
        return;
    if (awaited->window->failure)
        sf_server_feed_fail(feed, awaited->window->failure);
    else
        sf_server_feed_fail_for_memory(feed);
}

static bool skip(sf_server_feed *feed)
{
    sf_lanes *lanes = feed->lanes;
    if (feed->weave.position >= feed->skip_to)
        return true;
    sf_weave_result result =
        sf_weave_advance(&feed->weave, lanes->lengths, lanes->count, feed->skip_to);
    sf_lanes_pass(lanes, &feed->weave);
    sf_lanes_take_skipped(lanes, &feed->spec.split, false); /* they lie before the start */
    if (result == SF_WEAVE_STALLED)
        stall(feed, &feed->weave);
    return result != SF_WEAVE_STALLED;
}

static void begin_next_epoch(sf_server_feed *feed)
{
    if (++feed->epoch == feed->spec.end_epoch) {
        stop(feed);
        return;
    }
    feed->skip_to = epoch_start(feed); /* past a dropped tail */
    if (feed->stream->order.settings.epoch_size)
        return;
    sf_lanes *next = feed->next_lanes;
    feed->next_lanes = NULL;
    stop(feed);
    feed->lanes = next ? next : sf_lanes_open(&feed->stream->store, feed->epoch, NULL, 0);
    feed->weave = (sf_weave){0};
    feed->due_round = 0;
    if (feed->lanes)
        sf_lanes_count(feed->lanes);
    else
        sf_server_feed_fail_for_memory(feed);
}

/* An evicted window with most of its samples to come is cheaper fetched whole than one by one. */
static void consider_refill(sf_server_feed *feed, sf_window *window, uint64_t nth)
{
    sf_range room = {.bytes = sf_window_extent(window)};
    if (nth < window->table.count / 2 &&
        sf_budget_reserve_window(feed, room.bytes, true, &room.offset) == SF_ROOM_GRANTED)
        sf_window_refill(window, room, sf_reactor_now_ms(feed->stream->reactor));
}

/* Turn picks into parcels. Returns false if the batch has to wait, or the feed has failed. */
static bool gather(sf_server_feed *feed, uint32_t count, uint64_t *bytes)
{
    bool complete = true;
    *bytes = 0;
    for (uint32_t i = 0; i < count; i++) {
        const sf_pick *pick = &feed->slicer.picks[i];
        const sf_visit *visit = sf_lanes_find(feed->lanes, pick->turn, pick->index);
        if (!visit) {
            sf_failure failure;
            sf_failure_set(&failure, SF_CAUSE_SETTING,
                           "the position does not fit the lanes' marks");
            sf_server_feed_fail(feed, &failure);
            return false;
        }
        sf_window *window = visit->window;
        uint64_t nth = pick->index - visit->base;
        if (window->evicted)
            consider_refill(feed, window, nth);
        complete &= !window->load;
        uint64_t slot =
            sf_order_window_slot(&feed->stream->order, visit->key, window->table.count, nth);
        feed->parcels[i] = (sf_parcel){
            .window = window,
            .range = sf_span_range(window->table.spans[slot], window->start),
            .position = pick->position - epoch_start(feed),
            .pad = pick->pad,
        };
        *bytes += feed->parcels[i].range.bytes;
    }
    return complete;
}

/* Without this, lanes that never end would be read for ever. */
static bool check_for_samples(sf_server_feed *feed)
{
    const char *requirement = feed->stream->store.requirement;
    if (!*requirement || !sf_lanes_are_barren(feed->lanes))
        return true;
    sf_failure failure;
    sf_failure_set(&failure, SF_CAUSE_DATA, "no sample has all of the required fields, %s",
                   requirement);
    sf_server_feed_fail(feed, &failure);
    return false;
}

static bool plan_batch(sf_server_feed *feed, sf_slot *slot)
{
    sf_step step;
    if (!check_for_samples(feed) || !skip(feed))
        return false;
    if (!sf_slicer_step(&feed->slicer, &feed->weave, feed->lanes->lengths, epoch_end(feed),
                        &step)) {
        stall(feed, &step.end);
        return false;
    }
    feed->due_round = step.end.round;
    uint64_t bytes;
    sf_range room;
    if (!gather(feed, step.count, &bytes) ||
        !sf_budget_reserve_batch(feed, step.count, bytes, &room))
        return false;
    if (!sf_outbox_add(&feed->outbox, feed->parcels, step.count, room)) {
        sf_server_feed_fail_for_memory(feed);
        return false;
    }
    if (step.count == 0 && feed->spec.split.tail == SF_SLICE_DROP &&
        feed->weave.position == epoch_start(feed) && first_time(feed, WARNED_NO_BATCH))
        sf_ring_warn(feed->outbox.ring,
                     "tail=\"drop\" leaves no batch: an epoch has only %" PRIu64 " samples",
                     step.end.position - epoch_start(feed));

    feed->weave = step.end;
    sf_lanes_pass(feed->lanes, &feed->weave);
    slot->generation = feed->generation;
    slot->end_position = step.end.position - epoch_start(feed);
    slot->last = step.last;
    bool lanes_end = step.last && epoch_end(feed) == UINT64_MAX;
    slot->skipped = sf_lanes_take_skipped(feed->lanes, &feed->spec.split, lanes_end);
    if (feed->pace == SF_PACE_FIRST_BATCH)
        feed->pace = SF_PACE_PAUSED;
    slot->mark_count = sf_lanes_take_marks(feed->lanes, sf_slot_marks(feed->outbox.ring, slot));
    if (step.last)
        begin_next_epoch(feed);
    return true;
}

void sf_server_feed_plan(sf_server_feed *feed)
{
    sf_outbox *outbox = &feed->outbox;
    feed->stalled_turn = SF_NO_TURN;
    sf_outbox_publish(outbox);
    for (sf_slot *slot; feed->lanes && (slot = sf_outbox_next_slot(outbox));) {
        if (feed->pace == SF_PACE_PAUSED || outbox->fetching >= MAX_FETCHING ||
            !sf_budget_allows_batch(feed) || !plan_batch(feed, slot))
            break;
        sf_outbox_publish(outbox);
    }
    if (feed->failure.cause && !outbox->failed && sf_outbox_next_slot(outbox)) {
        sf_outbox_add_failure(outbox, feed->generation, &feed->failure);
        sf_outbox_publish(outbox);
    }
}

static void pass_on_warnings(sf_server_feed *feed)
{
    enum {
        ENOUGH_TO_JUDGE = 1000
    };
    const sf_stream *stream = feed->stream;
    const sf_budget *budget = &stream->budget;
    if (stream->ready && budget->buffered_lanes < stream->order.lanes &&
        first_time(feed, WARNED_MEMORY))
        sf_ring_warn(feed->outbox.ring,
                     "memory (%" PRIu64 " MiB) cannot hold a window of every lane, so samples are "
                     "fetched one by one. The order is the same; memory=\"%" PRIu64
                     "MiB\" would take far fewer requests",
                     budget->limit_bytes / SF_MIB, budget->ample_bytes / SF_MIB + 1);
    const sf_store *store = &stream->store;
    if (store->seen_samples > ENOUGH_TO_JUDGE &&
        store->seen_skipped > store->seen_samples / 10 * 9 && first_time(feed, WARNED_SKIPPING))
        sf_ring_warn(feed->outbox.ring,
                     "%" PRIu64 " of the first %" PRIu64
                     " samples lack one of the fields %s, and are skipped",
                     store->seen_skipped, store->seen_samples - 1, store->requirement);
    if (stream->tenant.saw_range_ignored && first_time(feed, WARNED_RANGE))
        sf_ring_warn(feed->outbox.ring,
                     "the server ignores Range requests, so each piece is downloaded from the "
                     "start of its shard; use a server that honours them, or shuffle=\"shards\"");
}

void sf_server_feed_report(sf_server_feed *feed)
{
    sf_stream *stream = feed->stream;
    sf_ring *ring = feed->outbox.ring;
    const sf_traffic *traffic = &stream->tenant.traffic;
    const uint64_t gauges[SF_GAUGE_COUNT] = {
        [SF_GAUGE_REQUESTS] = traffic->requests,
        [SF_GAUGE_RETRIES] = traffic->retries,
        [SF_GAUGE_THROTTLED] = traffic->throttled,
        [SF_GAUGE_BYTES] = traffic->bytes,
        [SF_GAUGE_DIRECT_BYTES] = traffic->direct_bytes,
        [SF_GAUGE_MEMORY] = sf_arena_resident_bytes(stream->store.arena),
        [SF_GAUGE_MEMORY_LIMIT] = stream->budget.limit_bytes,
    };
    for (size_t i = 0; i < SF_GAUGE_COUNT; i++)
        atomic_store_explicit(&ring->control->gauges[i], gauges[i], memory_order_relaxed);
    pass_on_warnings(feed);

    /* Sleep until half of the queue is used up, unless someone is short of memory. */
    uint64_t queued = ring->published - feed->outbox.freed;
    queued -= sf_min(queued, feed->spec.held_batches - 1);
    uint64_t releases = stream->budget.pressed ? 1 : sf_max(queued / 2, 1);
    if (!sf_ring_wake_at(ring, feed->outbox.freed + releases))
        sf_stream_wake(stream, 0);
}
