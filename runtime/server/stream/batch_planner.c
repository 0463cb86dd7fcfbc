#include "runtime/server/stream/batch_planner.h"

#include "runtime/server/dataset/sample_ids.h"
#include "runtime/server/lanes/cursors.h"
#include "runtime/server/lanes/fetch_choice.h"
#include "runtime/server/stream/admission.h"

#include <inttypes.h>

#define MAX_STARTUP_BYTES (128 * SF_MIB)

/* No further batch is planned while a consumer has so many requests for single samples open. */
enum {
    MAX_SAMPLE_FETCHES = 2048
};

/* A function here that returns int gives 0, SF_PENDING or a negative cause. */

/* Fetch a window whole if its bytes were never loaded, or if they were evicted with most of its
 * samples still to come. That is cheaper than fetching the samples one by one. */
static void refill_if_worthwhile(sf_consumer *consumer, sf_window *window, uint64_t nth)
{
    sf_range room = {.bytes = sf_window_room_bytes(window)};
    if ((nth < window->table.count / 2 || sf_window_is_unfetched(window)) &&
        sf_admit_window(consumer, room.bytes, true, &room.offset) == SF_ADMISSION_GRANTED)
        sf_window_refill(window, room, sf_reactor_now_ms(consumer->stream->reactor));
}

/* A first batch in mid-pass takes a sample or two from each of many windows. To fetch all of those
 * whole would take much longer than to fetch the samples. */
static bool starts_with_single_samples(const sf_consumer *consumer, const sf_window *window)
{
    const sf_stream *stream = consumer->stream;
    return consumer->startup != SF_STARTUP_DONE && consumer->sequencer.started_midway &&
           sf_window_allows_single_samples(window) &&
           stream->ownership.lanes_bytes > MAX_STARTUP_BYTES;
}

static bool takes_whole(const sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                        sf_window_ref *queued)
{
    if (!lanes->has_rounds)
        return sf_lanes_take_bytes(lanes, turn);
    return !starts_with_single_samples(consumer, queued->window) &&
           sf_choose_fetch(lanes, turn, queued, &consumer->spec.split,
                           &consumer->stream->ownership) == SF_FETCH_WHOLE;
}

/* A window that is read whole anyway is scanned on the way. For single samples a peer is asked. */
static void find_spans(sf_consumer *consumer, const sf_lanes *lanes, uint32_t turn,
                       sf_window_ref *queued)
{
    sf_stream *stream = consumer->stream;
    sf_window *window = queued->window;
    bool is_whole = takes_whole(consumer, lanes, turn, queued);
    sf_piece piece = window->piece; /* the window may have been made in an earlier pass */
    piece.pass = queued->pass;
    const sf_lacking_table lacking = {
        .feed = &consumer->spec,
        .lanes = lanes,
        .turn = turn,
        .piece = &piece,
        .nth = queued->nth,
        .offset = queued->offset,
        .need = sf_batch_queue_is_awaited(&consumer->batch_queue) ? SF_NEED_WAITING : SF_NEED_NOW,
        .wait = &queued->wait,
    };
    if (is_whole || window->peer_lacks_spans || !sf_peers_await(&stream->peers, &lacking))
        sf_admit_rescan(consumer, window, is_whole, true, sf_reactor_now_ms(stream->reactor));
}

static int locate_in_window(sf_consumer *consumer, const sf_pick *pick, sf_sample_ref *ref,
                            sf_failure *failure)
{
    const sf_lanes *lanes = consumer->sequencer.lanes[pick->source];
    sf_window_ref *queued = sf_lanes_find(lanes, pick->turn, pick->index);
    if (!queued)
        return sf_fail(failure, SF_CAUSE_SETTING, "the position does not fit the lanes' cursors");
    sf_window *window = queued->window;
    int rc = sf_window_tabulate(window, failure);
    if (rc == SF_NEEDS_SCAN) {
        find_spans(consumer, lanes, pick->turn, queued);
        return SF_PENDING;
    }
    if (rc != 0)
        return rc;
    uint64_t nth = pick->index - queued->base;
    if (sf_window_can_refill(window) && takes_whole(consumer, lanes, pick->turn, queued))
        refill_if_worthwhile(consumer, window, nth);
    sf_sample_ref_locate(
        ref, window,
        sf_order_window_slot(&lanes->source->order, queued->key, window->table.count, nth));
    return window->bytes_state == SF_BYTES_LOADING ? SF_PENDING : 0;
}

static int locate_single_sample(const sf_consumer *consumer, sf_mix_source *source,
                                const sf_pick *pick, sf_sample_ref *ref, sf_failure *failure)
{
    sf_sample_location location = {0};
    int rc = sf_mix_source_locate(source, consumer->sequencer.epoch, pick, &location, failure);
    ref->shard = location.shard;
    ref->range = location.range;
    ref->spool = location.spool;
    ref->with_next_header = location.is_followed;
    return rc;
}

int sf_batch_planner_locate(sf_consumer *consumer, const sf_pick *pick, sf_sample_ref *ref,
                            sf_failure *failure)
{
    sf_mix_source *source = &consumer->stream->sources[pick->source];
    return source->by_sample ? locate_single_sample(consumer, source, pick, ref, failure)
                             : locate_in_window(consumer, pick, ref, failure);
}

static int find_id(sf_stream *stream, sf_sample_ref *ref, sf_failure *failure)
{
    sf_dataset *dataset = &stream->datasets[ref->dataset - stream->datasets];
    int rc = sf_sample_ids_make(dataset, "__id__", failure);
    return rc != 0 ? rc
                   : sf_sample_ids_for_descriptor(dataset, ref->shard, ref->range.offset, &ref->id,
                                                  failure);
}

/* Find the bytes of each pick, into consumer->refs. The loop goes on past a sample that has to
 * wait, so that all that is missing is asked for at once. */
static int locate_batch(sf_consumer *consumer, const sf_pick *picks, uint32_t count,
                        sf_failure *failure)
{
    int rc = 0;
    for (uint32_t i = 0; i < count && rc >= 0; i++) {
        const sf_pick *pick = &picks[i];
        sf_sample_ref *ref = &consumer->refs[i];
        *ref = (sf_sample_ref){.dataset = consumer->stream->sources[pick->source].dataset,
                               .position =
                                   pick->position - sf_sequencer_epoch_start(&consumer->sequencer),
                               .pad = pick->pad};
        int sample_rc = sf_batch_planner_locate(consumer, pick, ref, failure);
        rc = sample_rc ? sample_rc : rc;
    }
    return rc;
}

/* Move the consumer past a batch that it has queued, and tell the client where that leaves it. */
static void finish_batch(sf_consumer *consumer, const sf_rank_step *step, sf_slot *slot)
{
    sf_sequencer *sequencer = &consumer->sequencer;
    slot->skipped = sf_sequencer_advance(sequencer, step);
    sf_lane_cursor *cursors = sf_slot_cursors(consumer->batch_queue.ring, slot);
    uint32_t cursor_count = 0; /* the client can write to the slot, so it is never read back */
    for (uint32_t i = 0; i < consumer->stream->source_count; i++) {
        if (sequencer->lanes[i])
            cursor_count += sf_lanes_take_cursors(sequencer->lanes[i], cursors + cursor_count);
    }
    slot->cursor_count = cursor_count;
    slot->end_position = step->end_position - sf_sequencer_epoch_start(sequencer);
    slot->last = step->last;
}

static int finish_epoch(sf_consumer *consumer, sf_failure *failure)
{
    if (consumer->sequencer.epoch + 1 == consumer->spec.end_epoch)
        sf_consumer_stop(consumer);
    else if (!sf_sequencer_begin_next_epoch(&consumer->sequencer))
        return sf_fail_memory(failure);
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

int sf_batch_planner_queue(sf_consumer *consumer, sf_slot *slot, uint32_t count,
                           sf_failure *failure)
{
    uint64_t bytes = 0;
    int rc = 0;
    for (sf_sample_ref *ref = consumer->refs; ref < consumer->refs + count && rc >= 0; ref++) {
        int sample_rc = ref->dataset->spec->with_ids ? find_id(consumer->stream, ref, failure) : 0;
        rc = sample_rc ? sample_rc : rc;
        bytes += sf_sample_ref_bytes(ref);
    }
    sf_range room;
    if (rc != 0 || !reserve_batch(consumer, count, bytes, &room))
        return rc != 0 ? rc : SF_PENDING;
    if (!sf_batch_queue_add(&consumer->batch_queue, consumer->refs, count, room))
        return sf_fail_memory(failure);
    slot->generation = consumer->generation;
    if (consumer->startup == SF_STARTUP_FIRST_BATCH)
        consumer->startup = SF_STARTUP_PAUSED;
    return 0;
}

static int plan_batch(sf_consumer *consumer, sf_slot *slot, sf_failure *failure)
{
    if (consumer->shaper)
        return consumer->shaper->plan(consumer->shaper, slot, failure);
    sf_rank_step step;
    int rc = sf_sequencer_step(&consumer->sequencer, &step, failure);
    if (rc == 0)
        rc = locate_batch(consumer, step.picks, step.count, failure);
    if (rc == 0)
        rc = sf_batch_planner_queue(consumer, slot, step.count, failure);
    if (rc != 0)
        return rc;
    uint64_t epoch_start = sf_sequencer_epoch_start(&consumer->sequencer);
    if (step.count == 0 && consumer->spec.split.tail == SF_SLICE_DROP &&
        consumer->sequencer.position == epoch_start &&
        sf_consumer_needs_warning(consumer, SF_WARNING_NO_BATCH))
        sf_ring_warn(consumer->batch_queue.ring,
                     "tail=\"drop\" leaves no batch: an epoch has only %" PRIu64 " samples",
                     step.end_position - epoch_start);
    finish_batch(consumer, &step, slot);
    return step.last ? finish_epoch(consumer, failure) : 0;
}

void sf_batch_planner_run(sf_consumer *consumer)
{
    sf_batch_queue *batch_queue = &consumer->batch_queue;
    for (uint32_t i = 0; i < consumer->stream->source_count; i++) {
        if (consumer->sequencer.lanes[i])
            consumer->sequencer.lanes[i]->stalled_turn = SF_NO_TURN;
    }
    sf_batch_queue_publish(batch_queue);
    sf_failure failure;
    int rc = 0;
    for (sf_slot *slot;
         rc == 0 && consumer->running && (slot = sf_batch_queue_next_slot(batch_queue));) {
        if (consumer->startup == SF_STARTUP_PAUSED || batch_queue->fetching >= MAX_SAMPLE_FETCHES ||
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
