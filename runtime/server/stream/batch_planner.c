#include "runtime/server/stream/batch_planner.h"

#include "runtime/server/report/warnings.h"

#include <inttypes.h>

/* Requests for single samples that one feed may have queued, beyond those of one batch. */
enum {
    MAX_FETCHING = 2048
};

/* The functions here that return int give 0, SF_PENDING or a negative cause. */

static int stall(sf_lanes *lanes, uint64_t round, uint32_t turn, sf_failure *failure)
{
    lanes->due_round = round;
    lanes->stalled_turn = turn;
    const sf_visit *awaited = lanes->lane[turn].uncounted;
    if (!awaited || !awaited->window->failed)
        return SF_PENDING;
    if (!awaited->window->failure)
        return sf_fail_memory(failure);
    *failure = *awaited->window->failure;
    return failure->cause;
}

/* Without this, lanes that never end would be read for ever. */
static int check_for_samples(sf_lanes *lanes, sf_failure *failure)
{
    if (!sf_dataset_may_skip(lanes->part->dataset) || !sf_lanes_are_barren(lanes))
        return 0;
    return sf_part_fail_barren(lanes->part, failure);
}

static int skim(const sf_server_feed *feed, sf_lanes *lanes, sf_weave to, sf_failure *failure)
{
    lanes->has_more_to_skim = false;
    int rc = sf_lanes_skim(lanes, to, failure);
    if (lanes->has_more_to_skim) /* in a later turn of the reactor, so that I/O goes on */
        sf_stream_wake(feed->stream, sf_now_ms() + 1);
    return rc;
}

/* Move the weave to the position that the feed was started at. */
static int arrive(sf_server_feed *feed, sf_lanes *lanes, sf_failure *failure)
{
    /* No lane gives less than this, unless it ends. */
    sf_weave least = {.round = lanes->weave.round +
                               (feed->position - lanes->weave.position) / lanes->count};
    int rc = skim(feed, lanes, least, failure);
    if (rc != 0)
        return rc;
    sf_weave_result result =
        sf_weave_advance(&lanes->weave, lanes->lengths, lanes->count, feed->position);
    sf_lanes_pass(lanes);
    sf_lanes_take_skipped(lanes, false);
    if (result == SF_WEAVE_STALLED)
        return stall(lanes, lanes->weave.round, lanes->weave.turn, failure);
    feed->position = lanes->weave.position;
    feed->arriving = false;
    return 0;
}

/* len() has promised this number, and ranks that disagree about it would hang. */
static int check_stated_samples(const sf_server_feed *feed, const sf_step *step,
                                sf_failure *failure)
{
    const sf_dataset *dataset = feed->stream->datasets;
    const sf_lanes *lanes = feed->lanes[0];
    uint64_t stated = sf_dataset_stated_samples(dataset);
    if (!stated ||
        (!step->last && step->end.position + sf_split_least(&feed->spec.split) <= stated))
        return 0;
    uint64_t found = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++)
        found += lanes->lengths[turn].samples;
    if (found == stated || (found < stated && feed->stream->damages.count > 0))
        return 0;
    return sf_fail(failure, SF_CAUSE_DATA,
                   "%s: the counts are stale, or follow other rules: they add up to %" PRIu64
                   " samples, but the shards have %s%" PRIu64 "; use shardfeed index",
                   sf_url_redact(dataset->spec->index[0]).text, stated,
                   step->last ? "" : "at least ", found);
}

static int step_weave(sf_server_feed *feed, sf_step *step, sf_failure *failure)
{
    sf_lanes *lanes = feed->lanes[0];
    int rc = check_for_samples(lanes, failure);
    if (rc == 0 && feed->arriving)
        rc = arrive(feed, lanes, failure);
    if (rc != 0)
        return rc;
    if (!sf_slicer_step(&feed->slicer, &lanes->weave, lanes->lengths, step))
        return stall(lanes, step->end.round, step->end.turn, failure);
    lanes->due_round = step->end.round;
    return check_stated_samples(feed, step, failure);
}

/* Have the lanes that the feed reads counted from sample `from` of their part up to `to`. */
static int cover(const sf_server_feed *feed, sf_lanes *lanes, uint64_t from, uint64_t to,
                 sf_failure *failure)
{
    sf_weave end = sf_even_weave(to, lanes->count);
    lanes->weave = sf_even_weave(from, lanes->count);
    uint32_t turn = sf_lanes_find_short(lanes, end);
    if (turn != SF_NO_TURN || feed->arriving) {
        sf_lanes_pass(lanes);
        int rc = check_for_samples(lanes, failure);
        if (rc == 0)
            rc = skim(feed, lanes, lanes->weave, failure);
        if (rc != 0)
            return rc;
        turn = sf_lanes_find_short(lanes, end);
    }
    if (feed->arriving)
        sf_lanes_take_skipped(lanes, false);
    if (turn != SF_NO_TURN)
        return stall(lanes, lanes->lengths[turn].samples, turn, failure);
    lanes->due_round = end.round;
    return 0;
}

static int step_mixer(sf_server_feed *feed, sf_step *step, sf_failure *failure)
{
    const sf_stream *stream = feed->stream;
    sf_mixer *mixer = &feed->mixer;
    uint64_t size = stream->open.stream.order.epoch_size;
    sf_mixer_step(mixer, feed->position,
                  size ? sf_server_feed_epoch_start(feed) + size : stream->parts->order.pieces,
                  step);
    for (const sf_pick *pick = mixer->picks; pick < mixer->picks + step->count; pick++) {
        if (feed->lanes[pick->source])
            feed->lanes[pick->source]->lane[pick->turn].passive = false;
    }
    int rc = 0;
    for (uint32_t i = 0; i < stream->part_count && rc >= 0; i++) {
        bool is_retired = mixer->from[i] == mixer->to[i] &&
                          sf_schedule_position(&stream->schedule, i, mixer->to[i]) == SF_NEVER;
        int own = feed->lanes[i] && !is_retired
                      ? cover(feed, feed->lanes[i], mixer->from[i], mixer->to[i], failure)
                      : 0;
        rc = own ? own : rc;
    }
    feed->arriving &= rc != 0;
    return rc;
}

/* A window without bytes that has most of its samples to come is cheaper fetched whole. */
static void consider_refill(sf_server_feed *feed, sf_window *window, uint64_t nth)
{
    sf_range room = {.bytes = sf_window_room_bytes(window)};
    if ((nth < window->table.count / 2 || sf_window_is_hollow(window)) &&
        sf_budget_reserve_window(feed, room.bytes, true, &room.offset) == SF_ROOM_GRANTED)
        sf_window_refill(window, room, sf_reactor_now_ms(feed->stream->reactor));
}

static int locate_in_window(sf_server_feed *feed, const sf_pick *pick, sf_parcel *parcel,
                            sf_failure *failure)
{
    const sf_lanes *lanes = feed->lanes[pick->source];
    const sf_visit *visit = sf_lanes_find(lanes, pick->turn, pick->index);
    if (!visit)
        return sf_fail(failure, SF_CAUSE_SETTING, "the position does not fit the lanes' marks");
    sf_window *window = visit->window;
    int rc = sf_window_tabulate(window, failure);
    if (rc != 0)
        return rc;
    uint64_t nth = pick->index - visit->base;
    if (window->evicted && sf_lanes_take_bytes(lanes, pick->turn))
        consider_refill(feed, window, nth);
    uint64_t slot = sf_order_window_slot(&lanes->part->order, visit->key, window->table.count, nth);
    parcel->window = window;
    parcel->shard = window->piece.shard;
    parcel->range = sf_span_range(window->table.spans[slot], window->origin);
    parcel->with_next_header = sf_window_is_followed(window, slot);
    return window->load ? SF_PENDING : 0;
}

static int locate_alone(const sf_server_feed *feed, sf_part *part, const sf_pick *pick,
                        sf_parcel *parcel, sf_failure *failure)
{
    sf_listing listing = {0};
    int rc = sf_part_locate(part, feed->epoch, pick, &listing, failure);
    parcel->shard = listing.shard;
    parcel->range = listing.range;
    parcel->with_next_header = listing.is_followed;
    return rc;
}

static int find_id(sf_dataset *dataset, sf_parcel *parcel, sf_failure *failure)
{
    int rc = sf_dataset_index(dataset, "__id__", failure);
    return rc != 0 ? rc
                   : sf_catalog_find_id(dataset->catalog, parcel->shard, parcel->range.offset,
                                        &parcel->id, failure);
}

/* Turn picks into parcels. It goes on past one that has to wait, to ask for all that is missing. */
static int gather(sf_server_feed *feed, const sf_pick *picks, uint32_t count, uint64_t *bytes,
                  sf_failure *failure)
{
    int rc = 0;
    *bytes = 0;
    for (uint32_t i = 0; i < count && rc >= 0; i++) {
        const sf_pick *pick = &picks[i];
        sf_part *part = &feed->stream->parts[pick->source];
        sf_parcel *parcel = &feed->parcels[i];
        *parcel = (sf_parcel){.dataset = part->dataset,
                              .position = pick->position - sf_server_feed_epoch_start(feed),
                              .pad = pick->pad};
        int own = part->by_sample ? locate_alone(feed, part, pick, parcel, failure)
                                  : locate_in_window(feed, pick, parcel, failure);
        if (own == 0 && part->dataset->spec->with_ids)
            own = find_id(part->dataset, parcel, failure);
        rc = own ? own : rc;
        *bytes += sf_parcel_bytes(parcel);
    }
    return rc;
}

/* A part by sample has left them out beforehand. They count as each of its passes begins. */
static uint64_t skipped_of_passes(const sf_server_feed *feed, uint32_t source)
{
    const sf_part *part = &feed->stream->parts[source];
    uint64_t pass = part->order.pieces;
    uint64_t begun =
        (sf_round_up(feed->mixer.to[source], pass) - sf_round_up(feed->mixer.from[source], pass)) /
        pass;
    return feed->spec.split.rank == 0 ? begun * part->skipped_ids : 0;
}

static void move_past(sf_server_feed *feed, const sf_step *step, sf_slot *slot)
{
    bool weaves = sf_server_feed_weaves(feed);
    sf_mark *marks = sf_slot_marks(feed->outbox.ring, slot);
    uint32_t mark_count = 0;
    uint64_t skipped = 0;
    for (uint32_t i = 0; i < feed->stream->part_count; i++) {
        sf_lanes *lanes = feed->lanes[i];
        if (!lanes) {
            skipped += skipped_of_passes(feed, i);
            continue;
        }
        lanes->weave = weaves ? step->end : sf_even_weave(feed->mixer.to[i], lanes->count);
        sf_lanes_pass(lanes);
        mark_count += sf_lanes_take_marks(lanes, marks + mark_count);
        skipped += sf_lanes_take_skipped(lanes, weaves && step->last);
    }
    feed->position = step->end.position;
    slot->generation = feed->generation;
    slot->end_position = feed->position - sf_server_feed_epoch_start(feed);
    slot->last = step->last;
    slot->mark_count = mark_count;
    slot->skipped = skipped;
    if (feed->pace == SF_PACE_FIRST_BATCH)
        feed->pace = SF_PACE_PAUSED;
}

static int begin_next_epoch(sf_server_feed *feed, sf_failure *failure)
{
    if (++feed->epoch == feed->spec.end_epoch) {
        sf_server_feed_stop(feed);
        return 0;
    }
    feed->position = sf_server_feed_epoch_start(feed); /* past a dropped tail */
    if (!sf_server_feed_weaves(feed))
        return 0;
    sf_lanes_close(feed->lanes[0]);
    feed->lanes[0] = feed->next_lanes ? feed->next_lanes
                                      : sf_lanes_open(&feed->stream->store, feed->stream->parts,
                                                      &feed->spec.split, feed->epoch, NULL, 0);
    feed->next_lanes = NULL;
    if (!feed->lanes[0])
        return sf_fail_memory(failure);
    sf_lanes_count(feed->lanes[0]);
    return 0;
}

static int plan_batch(sf_server_feed *feed, sf_slot *slot, sf_failure *failure)
{
    bool weaves = sf_server_feed_weaves(feed);
    sf_step step;
    uint64_t bytes;
    sf_range room;
    int rc = weaves ? step_weave(feed, &step, failure) : step_mixer(feed, &step, failure);
    if (rc == 0)
        rc = gather(feed, weaves ? feed->slicer.picks : feed->mixer.picks, step.count, &bytes,
                    failure);
    if (rc != 0)
        return rc;
    if (!sf_budget_reserve_batch(feed, step.count, bytes, &room))
        return SF_PENDING;
    if (!sf_outbox_add(&feed->outbox, feed->parcels, step.count, room))
        return sf_fail_memory(failure);
    uint64_t epoch_start = sf_server_feed_epoch_start(feed);
    if (step.count == 0 && feed->spec.split.tail == SF_SLICE_DROP && feed->position == epoch_start)
        sf_notices_of_no_batch(feed, step.end.position - epoch_start);
    move_past(feed, &step, slot);
    return step.last ? begin_next_epoch(feed, failure) : 0;
}

void sf_planner_run(sf_server_feed *feed)
{
    sf_outbox *outbox = &feed->outbox;
    for (uint32_t i = 0; i < feed->stream->part_count; i++) {
        if (feed->lanes[i])
            feed->lanes[i]->stalled_turn = SF_NO_TURN;
    }
    sf_outbox_publish(outbox);
    sf_failure failure;
    int rc = 0;
    for (sf_slot *slot; rc == 0 && feed->running && (slot = sf_outbox_next_slot(outbox));) {
        if (feed->pace == SF_PACE_PAUSED || outbox->fetching >= MAX_FETCHING ||
            !sf_budget_allows_batch(feed))
            break;
        rc = plan_batch(feed, slot, &failure);
        sf_outbox_publish(outbox);
    }
    if (rc < 0) {
        feed->stream->store.saw_failure = true;
        sf_server_feed_fail(feed, &failure);
    }
    if (feed->failure.cause && !outbox->failed && sf_outbox_next_slot(outbox)) {
        sf_outbox_add_failure(outbox, feed->generation, &feed->failure);
        sf_outbox_publish(outbox);
    }
}
