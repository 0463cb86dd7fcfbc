#include "runtime/server/stream/batch_planner.h"

#include "runtime/server/stream/admission.h"

#include <inttypes.h>

/* Requests for single samples that one feed may have queued, beyond those of one batch. */
enum {
    MAX_FETCHING = 2048
};

/* The functions here that return int give 0, SF_PENDING or a negative cause. */

static int stall(sf_lanes *lanes, uint64_t round, uint32_t turn, sf_failure *failure)
{
    lanes->needed_time = round;
    lanes->stalled_turn = turn;
    const sf_window_ref *awaited = lanes->lane[turn].uncounted;
    if (!awaited || awaited->window->table_state != SF_WINDOW_FAILED)
        return SF_PENDING;
    *failure = *awaited->window->failure;
    return failure->cause;
}

/* Without this, lanes that never end would be read for ever. */
static int check_for_samples(sf_lanes *lanes, sf_failure *failure)
{
    if (!sf_dataset_may_skip(lanes->source->dataset) || !sf_lanes_are_barren(lanes))
        return 0;
    return sf_mix_source_fail_all_skipped(lanes->source, failure);
}

static int skim(const sf_consumer *consumer, sf_lanes *lanes, sf_weave to, sf_failure *failure)
{
    lanes->has_more_to_skim = false;
    int rc = sf_lanes_skim(lanes, to, failure);
    if (lanes->has_more_to_skim) /* in a later turn of the reactor, so that I/O goes on */
        sf_stream_wake(consumer->stream, sf_now_ms() + 1);
    return rc;
}

/* Move the weave to the position that the feed was started at. */
static int arrive(sf_consumer *consumer, sf_lanes *lanes, sf_failure *failure)
{
    /* No lane gives less than this, unless it ends. */
    sf_weave least = {.round = lanes->weave.round +
                               (consumer->position - lanes->weave.position) / lanes->count};
    int rc = skim(consumer, lanes, least, failure);
    if (rc != 0)
        return rc;
    sf_weave_result result =
        sf_weave_advance(&lanes->weave, lanes->lengths, lanes->count, consumer->position);
    sf_lanes_release_used(lanes);
    sf_lanes_take_skipped(lanes, false);
    if (result == SF_WEAVE_STALLED)
        return stall(lanes, lanes->weave.round, lanes->weave.turn, failure);
    consumer->position = lanes->weave.position;
    consumer->is_seeking = false;
    return 0;
}

/* len() has promised this number, and ranks that disagree about it would hang. */
static int check_stated_samples(const sf_consumer *consumer, const sf_step *step,
                                sf_failure *failure)
{
    const sf_dataset *dataset = consumer->stream->datasets;
    const sf_lanes *lanes = consumer->lanes[0];
    uint64_t stated = sf_dataset_stated_samples(dataset);
    if (!stated ||
        (!step->last && step->end.position + sf_split_min_samples(&consumer->spec.split) <= stated))
        return 0;
    uint64_t found = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++)
        found += lanes->lengths[turn].samples;
    if (found == stated || (found < stated && consumer->stream->damages.count > 0))
        return 0;
    return sf_fail(failure, SF_CAUSE_DATA,
                   "%s: the counts are stale, or follow other rules: they add up to %" PRIu64
                   " samples, but the shards have %s%" PRIu64 "; use shardfeed index",
                   sf_url_redact(dataset->spec->index[0]).text, stated,
                   step->last ? "" : "at least ", found);
}

static int step_weave(sf_consumer *consumer, sf_step *step, sf_failure *failure)
{
    sf_lanes *lanes = consumer->lanes[0];
    int rc = check_for_samples(lanes, failure);
    if (rc == 0 && consumer->is_seeking)
        rc = arrive(consumer, lanes, failure);
    if (rc != 0)
        return rc;
    if (!sf_slicer_step(&consumer->slicer, &lanes->weave, lanes->lengths, step))
        return stall(lanes, step->end.round, step->end.turn, failure);
    lanes->needed_time = step->end.round;
    return check_stated_samples(consumer, step, failure);
}

/* Have the lanes that the feed reads counted from sample `from` of their part up to `to`. */
static int cover(const sf_consumer *consumer, sf_lanes *lanes, uint64_t from, uint64_t to,
                 sf_failure *failure)
{
    sf_weave end = sf_even_weave(to, lanes->count);
    lanes->weave = sf_even_weave(from, lanes->count);
    uint32_t turn = sf_lanes_find_short(lanes, end);
    if (turn != SF_NO_TURN || consumer->is_seeking) {
        sf_lanes_release_used(lanes);
        int rc = check_for_samples(lanes, failure);
        if (rc == 0)
            rc = skim(consumer, lanes, lanes->weave, failure);
        if (rc != 0)
            return rc;
        turn = sf_lanes_find_short(lanes, end);
    }
    if (consumer->is_seeking)
        sf_lanes_take_skipped(lanes, false);
    if (turn != SF_NO_TURN)
        return stall(lanes, lanes->lengths[turn].samples, turn, failure);
    lanes->needed_time = end.round;
    return 0;
}

static int step_mixer(sf_consumer *consumer, sf_step *step, sf_failure *failure)
{
    const sf_stream *stream = consumer->stream;
    sf_mixer *mixer = &consumer->mixer;
    uint64_t size = stream->open.stream.order.epoch_size;
    sf_mixer_step(mixer, consumer->position,
                  size ? sf_consumer_epoch_start(consumer) + size : stream->sources->order.pieces,
                  step);
    for (const sf_pick *pick = mixer->picks; pick < mixer->picks + step->count; pick++) {
        if (consumer->lanes[pick->source])
            consumer->lanes[pick->source]->lane[pick->turn].passive = false;
    }
    int rc = 0;
    for (uint32_t i = 0; i < stream->source_count && rc >= 0; i++) {
        bool is_retired = mixer->from[i] == mixer->to[i] &&
                          sf_schedule_position(&stream->schedule, i, mixer->to[i]) == SF_NEVER;
        int own = consumer->lanes[i] && !is_retired
                      ? cover(consumer, consumer->lanes[i], mixer->from[i], mixer->to[i], failure)
                      : 0;
        rc = own ? own : rc;
    }
    consumer->is_seeking &= rc != 0;
    return rc;
}

/* A window without bytes that has most of its samples to come is cheaper fetched whole. */
static void consider_refill(sf_consumer *consumer, sf_window *window, uint64_t nth)
{
    sf_range room = {.bytes = sf_window_room_bytes(window)};
    if ((nth < window->table.count / 2 || sf_window_is_unfetched(window)) &&
        sf_admit_window(consumer, room.bytes, true, &room.offset) == SF_ADMISSION_GRANTED)
        sf_window_refill(window, room, sf_reactor_now_ms(consumer->stream->reactor));
}

static int locate_in_window(sf_consumer *consumer, const sf_pick *pick, sf_sample_ref *ref,
                            sf_failure *failure)
{
    const sf_lanes *lanes = consumer->lanes[pick->source];
    const sf_window_ref *queued = sf_lanes_find(lanes, pick->turn, pick->index);
    if (!queued)
        return sf_fail(failure, SF_CAUSE_SETTING, "the position does not fit the lanes' marks");
    sf_window *window = queued->window;
    int rc = sf_window_tabulate(window, failure);
    if (rc != 0)
        return rc;
    uint64_t nth = pick->index - queued->base;
    if (sf_window_can_refill(window) && sf_lanes_take_bytes(lanes, pick->turn))
        consider_refill(consumer, window, nth);
    uint64_t slot =
        sf_order_window_slot(&lanes->source->order, queued->key, window->table.count, nth);
    ref->window = window;
    ref->shard = window->piece.shard;
    ref->range = sf_scan_range(&window->table, slot, window->origin);
    ref->with_next_header = sf_window_is_followed(window, slot);
    return window->bytes_state == SF_BYTES_LOADING ? SF_PENDING : 0;
}

static int locate_alone(const sf_consumer *consumer, sf_mix_source *source, const sf_pick *pick,
                        sf_sample_ref *ref, sf_failure *failure)
{
    sf_sample_location location = {0};
    int rc = sf_mix_source_locate(source, consumer->epoch, pick, &location, failure);
    ref->shard = location.shard;
    ref->range = location.range;
    ref->with_next_header = location.is_followed;
    return rc;
}

static int find_id(sf_dataset *dataset, sf_sample_ref *ref, sf_failure *failure)
{
    int rc = sf_dataset_index(dataset, "__id__", failure);
    return rc != 0 ? rc
                   : sf_index_reader_find_id(dataset->index_reader, ref->shard, ref->range.offset,
                                             &ref->id, failure);
}

/* Turn picks into parcels. It goes on past one that has to wait, to ask for all that is missing. */
static int gather(sf_consumer *consumer, const sf_pick *picks, uint32_t count, uint64_t *bytes,
                  sf_failure *failure)
{
    int rc = 0;
    *bytes = 0;
    for (uint32_t i = 0; i < count && rc >= 0; i++) {
        const sf_pick *pick = &picks[i];
        sf_mix_source *source = &consumer->stream->sources[pick->source];
        sf_sample_ref *ref = &consumer->refs[i];
        *ref = (sf_sample_ref){.dataset = source->dataset,
                               .position = pick->position - sf_consumer_epoch_start(consumer),
                               .pad = pick->pad};
        int own = source->by_sample ? locate_alone(consumer, source, pick, ref, failure)
                                    : locate_in_window(consumer, pick, ref, failure);
        if (own == 0 && source->dataset->spec->with_ids)
            own = find_id(source->dataset, ref, failure);
        rc = own ? own : rc;
        *bytes += sf_sample_ref_bytes(ref);
    }
    return rc;
}

/* A part by sample has left them out beforehand. They count as each of its passes begins. */
static uint64_t skipped_of_passes(const sf_consumer *consumer, uint32_t number)
{
    const sf_mix_source *source = &consumer->stream->sources[number];
    uint64_t pass = source->order.pieces;
    uint64_t begun = (sf_round_up(consumer->mixer.to[number], pass) -
                      sf_round_up(consumer->mixer.from[number], pass)) /
                     pass;
    return consumer->spec.split.rank == 0 ? begun * source->skipped_ids : 0;
}

static void move_past(sf_consumer *consumer, const sf_step *step, sf_slot *slot)
{
    bool weaves = sf_consumer_weaves(consumer);
    sf_lane_cursor *cursors = sf_slot_cursors(consumer->batch_queue.ring, slot);
    uint32_t cursor_count = 0;
    uint64_t skipped = 0;
    for (uint32_t i = 0; i < consumer->stream->source_count; i++) {
        sf_lanes *lanes = consumer->lanes[i];
        if (!lanes) {
            skipped += skipped_of_passes(consumer, i);
            continue;
        }
        lanes->weave = weaves ? step->end : sf_even_weave(consumer->mixer.to[i], lanes->count);
        sf_lanes_release_used(lanes);
        cursor_count += sf_lanes_take_cursors(lanes, cursors + cursor_count);
        skipped += sf_lanes_take_skipped(lanes, weaves && step->last);
    }
    consumer->position = step->end.position;
    slot->generation = consumer->generation;
    slot->end_position = consumer->position - sf_consumer_epoch_start(consumer);
    slot->last = step->last;
    slot->cursor_count = cursor_count;
    slot->skipped = skipped;
    if (consumer->startup == SF_STARTUP_FIRST_BATCH)
        consumer->startup = SF_STARTUP_PAUSED;
}

static int begin_next_epoch(sf_consumer *consumer, sf_failure *failure)
{
    if (++consumer->epoch == consumer->spec.end_epoch) {
        sf_consumer_stop(consumer);
        return 0;
    }
    consumer->position = sf_consumer_epoch_start(consumer); /* past a dropped tail */
    if (!sf_consumer_weaves(consumer))
        return 0;
    sf_lanes_close(consumer->lanes[0]);
    consumer->lanes[0] =
        consumer->next_lanes
            ? consumer->next_lanes
            : sf_lanes_open(&consumer->stream->window_cache, consumer->stream->sources,
                            &consumer->spec.split, consumer->epoch, NULL, 0);
    consumer->next_lanes = NULL;
    if (!consumer->lanes[0])
        return sf_fail_memory(failure);
    sf_lanes_count(consumer->lanes[0]);
    return 0;
}

/* Returns false if the batch has to wait, or can never fit and has failed the consumer. */
static bool reserve_batch(sf_consumer *consumer, uint32_t count, uint64_t bytes, sf_range *room)
{
    sf_failure refusal;
    sf_batch_admission admission = sf_admit_batch(consumer, count, bytes, &refusal);
    if (admission.outcome == SF_ADMISSION_REFUSED)
        sf_consumer_fail(consumer, &refusal);
    else if (admission.outcome == SF_ADMISSION_LATER && admission.retry_ms != UINT64_MAX)
        sf_stream_wake(consumer->stream, admission.retry_ms);
    *room = admission.room;
    return admission.outcome == SF_ADMISSION_GRANTED;
}

static int plan_batch(sf_consumer *consumer, sf_slot *slot, sf_failure *failure)
{
    bool weaves = sf_consumer_weaves(consumer);
    sf_step step;
    uint64_t bytes;
    sf_range room;
    int rc = weaves ? step_weave(consumer, &step, failure) : step_mixer(consumer, &step, failure);
    if (rc == 0)
        rc = gather(consumer, weaves ? consumer->slicer.picks : consumer->mixer.picks, step.count,
                    &bytes, failure);
    if (rc != 0)
        return rc;
    if (!reserve_batch(consumer, step.count, bytes, &room))
        return SF_PENDING;
    if (!sf_batch_queue_add(&consumer->batch_queue, consumer->refs, step.count, room))
        return sf_fail_memory(failure);
    uint64_t epoch_start = sf_consumer_epoch_start(consumer);
    if (step.count == 0 && consumer->spec.split.tail == SF_SLICE_DROP &&
        consumer->position == epoch_start &&
        sf_consumer_needs_warning(consumer, SF_WARNING_NO_BATCH))
        sf_ring_warn(consumer->batch_queue.ring,
                     "tail=\"drop\" leaves no batch: an epoch has only %" PRIu64 " samples",
                     step.end.position - epoch_start);
    move_past(consumer, &step, slot);
    return step.last ? begin_next_epoch(consumer, failure) : 0;
}

void sf_batch_planner_run(sf_consumer *consumer)
{
    sf_batch_queue *batch_queue = &consumer->batch_queue;
    for (uint32_t i = 0; i < consumer->stream->source_count; i++) {
        if (consumer->lanes[i])
            consumer->lanes[i]->stalled_turn = SF_NO_TURN;
    }
    sf_batch_queue_publish(batch_queue);
    sf_failure failure;
    int rc = 0;
    for (sf_slot *slot;
         rc == 0 && consumer->running && (slot = sf_batch_queue_next_slot(batch_queue));) {
        if (consumer->startup == SF_STARTUP_PAUSED || batch_queue->fetching >= MAX_FETCHING ||
            !sf_admission_allows_batch(consumer))
            break;
        rc = plan_batch(consumer, slot, &failure);
        sf_batch_queue_publish(batch_queue);
    }
    if (rc < 0) {
        consumer->stream->window_cache.retire_stream = true;
        sf_consumer_fail(consumer, &failure);
    }
    if (consumer->failure.cause && !batch_queue->failed && sf_batch_queue_next_slot(batch_queue)) {
        sf_batch_queue_add_failure(batch_queue, consumer->generation, &consumer->failure);
        sf_batch_queue_publish(batch_queue);
    }
}
