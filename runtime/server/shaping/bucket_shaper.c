#include "runtime/server/shaping/bucket_shaper.h"

#include "runtime/ipc/bucket_cursors.h"
#include "runtime/server/shaping/bucket_marks.h"
#include "runtime/server/stream/batch_planner.h"

enum {
    MAX_STEP_SAMPLES = 1024,
    /* After so many steps of the sequencer, I/O and the other consumers get their turn. */
    MAX_STEPS_A_PUMP = 64,
    ROW_BITS = 48, /* of a sort key, below the sample's place */
};

typedef struct {
    sf_shaper shaper;
    sf_consumer *consumer;
    sf_feed_spec sequencer_spec;
    sf_bucket_queues queues;
    sf_bucket_marks marks;
    sf_pick *picks; /* the sequencer's latest, by position */
    uint64_t *keys; /* a global batch, sorted */

    /* These count as the sequencer's positions do. */
    uint64_t delivered;
    uint64_t target; /* all before it are passed over */

    uint64_t epoch;
    bool has_all;         /* the epoch has no further sample for the buckets */
    bool has_passed_over; /* the client lacks the cursors of what was */
    uint64_t released_windows, skipped;
} bucket_shaper;

static uint64_t epoch_size_of(const bucket_shaper *self)
{
    return self->consumer->stream->open.stream.order.epoch_size;
}

static uint64_t global_batch(const bucket_shaper *self)
{
    return (uint64_t)self->consumer->spec.split.batch_size * self->consumer->spec.split.world_size;
}

/* Samples whose windows have left the lanes are copied, before anything can drop those windows. */
static void detach_if_released(bucket_shaper *self)
{
    uint64_t released = 0;
    for (uint32_t i = 0; i < self->consumer->stream->source_count; i++) {
        const sf_lanes *lanes = self->consumer->sequencer.lanes[i];
        released += lanes ? lanes->released_windows + 1 : 0;
    }
    if (released != self->released_windows)
        sf_bucket_queues_detach(&self->queues);
    self->released_windows = released;
}

/* Sort the sequencer's next samples into their buckets. */
static int admit(bucket_shaper *self, sf_failure *failure)
{
    sf_sequencer *sequencer = &self->consumer->sequencer;
    sf_rank_step step;
    int rc = sf_sequencer_step(sequencer, &step, failure);
    for (uint32_t i = 0; rc == 0 && i < step.count; i++)
        self->picks[step.picks[i].position - (step.end_position - step.count)] = step.picks[i];
    for (uint32_t i = 0; rc == 0 && i < step.count; i++)
        rc = sf_bucket_queues_add_pick(&self->queues, &self->picks[i], failure);
    if (rc != 0)
        return rc;
    self->has_all = step.last && !epoch_size_of(self);
    if (self->has_all)
        return 0; /* The lanes keep their windows for the last batches. */
    self->skipped += sf_sequencer_advance(sequencer, &step);
    sf_bucket_marks_note(&self->marks);
    return !step.last || sf_sequencer_begin_next_epoch(sequencer) ? 0 : sf_fail_memory(failure);
}

typedef struct {
    uint32_t bucket;
    uint64_t samples; /* 0 if the epoch has no more */
} choice;

/* With drop, only a second batch shows that one is not the last. */
static int choose(bucket_shaper *self, uint32_t *allowance, choice *out, sf_failure *failure)
{
    uint64_t epoch_size = epoch_size_of(self);
    uint64_t samples = epoch_size
                           ? sf_min(global_batch(self), epoch_size - self->delivered % epoch_size)
                           : global_batch(self);
    bool drops = self->consumer->spec.split.tail == SF_SLICE_DROP && !epoch_size;
    int rc = 0;
    while (rc == 0 && !self->has_all &&
           sf_bucket_queues_batches(&self->queues, samples) < 1U + drops)
        rc = (*allowance)-- > 0 ? admit(self, failure) : SF_PENDING;
    detach_if_released(self);
    *out = (choice){sf_bucket_queues_first_with(&self->queues, samples), samples};
    if (rc != 0 || out->bucket < self->queues.count)
        return rc;
    uint32_t oldest = drops ? self->queues.count : sf_bucket_queues_first_with(&self->queues, 1);
    *out = oldest < self->queues.count ? (choice){oldest, self->queues.each[oldest].count}
                                       : (choice){0};
    return 0;
}

static int choose_at_target(bucket_shaper *self, choice *out, sf_failure *failure)
{
    uint32_t allowance = MAX_STEPS_A_PUMP;
    int rc;
    while ((rc = choose(self, &allowance, out, failure)) == 0 && out->samples > 0 &&
           self->delivered < self->target) {
        uint64_t samples = sf_min(out->samples, self->target - self->delivered);
        sf_bucket_queues_remove(&self->queues, out->bucket, samples);
        self->delivered += samples;
        self->has_passed_over = true;
        self->skipped = 0;
    }
    if (allowance > MAX_STEPS_A_PUMP) /* in a later iteration of the reactor */
        sf_stream_wake(self->consumer->stream, sf_now_ms() + 1);
    return rc;
}

static int compare_keys(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* As in any batch, the ranks' runs follow the lanes, so that a machine needs only its own. */
static int locate_run(bucket_shaper *self, choice chosen, sf_run run, sf_failure *failure)
{
    sf_waiting_sample *samples = self->queues.each[chosen.bucket].samples;
    for (uint64_t row = 0; row < chosen.samples; row++)
        self->keys[row] = (uint64_t)samples[row].place << ROW_BITS | row;
    qsort(self->keys, chosen.samples, sizeof *self->keys, compare_keys);
    int rc = 0;
    for (uint32_t i = 0; i < run.count && rc >= 0; i++) {
        uint64_t row = self->keys[run.first + (i < run.picked ? i : 0)] % (UINT64_C(1) << ROW_BITS);
        sf_sample_ref *ref = &self->consumer->refs[i];
        *ref =
            (sf_sample_ref){.position = self->delivered + row - self->epoch * epoch_size_of(self),
                            .pad = i >= run.picked || run.all_pad};
        int own = sf_bucket_queues_locate(&self->queues, &samples[row], ref, failure);
        rc = own ? own : rc;
    }
    return rc;
}

static uint32_t write_cursors(bucket_shaper *self, uint32_t latest, sf_lane_cursor *cursors)
{
    uint64_t first = self->marks.first_cursor;
    uint32_t count = sf_bucket_marks_write(&self->marks, cursors);
    cursors[count++] =
        (sf_lane_cursor){.turn = first + SF_BUCKET_CURSOR_DELIVERED, .before = self->delivered};
    for (uint32_t bucket = 0; bucket < self->queues.count; bucket++) {
        if (bucket == latest || self->has_passed_over)
            cursors[count++] =
                (sf_lane_cursor){.turn = first + SF_BUCKET_CURSOR_FIRST_BUCKET + bucket,
                                 .before = self->queues.each[bucket].delivered_to};
    }
    self->has_passed_over = false;
    return count;
}

static bool has_ended(const bucket_shaper *self)
{
    uint64_t least = sf_split_min_samples(&self->consumer->spec.split);
    if (epoch_size_of(self))
        return (self->epoch + 1) * epoch_size_of(self) - self->delivered < least;
    return self->has_all && sf_bucket_queues_batches(&self->queues, least) == 0;
}

static int finish_epoch(bucket_shaper *self, sf_slot *slot, sf_failure *failure)
{
    sf_sequencer *sequencer = &self->consumer->sequencer;
    self->target = ++self->epoch * epoch_size_of(self);
    int rc = 0;
    if (!epoch_size_of(self)) {
        /* The sequencer has yet to move past its last step, which it gives once more. */
        sf_rank_step step;
        rc = sf_sequencer_step(sequencer, &step, failure);
        sf_bucket_queues_clear(&self->queues);
        uint64_t skipped = rc == 0 ? sf_sequencer_advance(sequencer, &step) : 0;
        slot->skipped += self->consumer->spec.split.rank == 0 ? skipped : 0;
        self->delivered = 0;
        self->has_all = false;
        sf_bucket_marks_restart(&self->marks);
    }
    if (self->epoch == self->consumer->spec.end_epoch)
        sf_consumer_stop(self->consumer);
    else if (rc == 0 && !epoch_size_of(self) && !sf_sequencer_begin_next_epoch(sequencer))
        return sf_fail_memory(failure);
    return rc;
}

static int plan(sf_shaper *shaper, sf_slot *slot, sf_failure *failure)
{
    bucket_shaper *self = SF_CONTAINER(shaper, bucket_shaper, shaper);
    sf_consumer *consumer = self->consumer;
    uint64_t epoch_size = epoch_size_of(self);
    choice chosen;
    int rc = choose_at_target(self, &chosen, failure);
    if (rc != 0)
        return rc;
    bool is_over = epoch_size && self->delivered == (self->epoch + 1) * epoch_size;
    sf_run run = sf_split_run(&consumer->spec.split, is_over ? 0 : chosen.samples);
    if ((run.count > 0 && (rc = locate_run(self, chosen, run, failure)) != 0) ||
        (rc = sf_batch_planner_queue(consumer, slot, run.count, failure)) != 0)
        return rc;
    if (run.count > 0) {
        sf_bucket_queues_remove(&self->queues, chosen.bucket, chosen.samples);
        self->delivered += chosen.samples;
    }
    bool is_last = run.count == 0 || has_ended(self);
    slot->bucket = (uint16_t)chosen.bucket;
    slot->cursor_count =
        write_cursors(self, chosen.bucket, sf_slot_cursors(consumer->batch_queue.ring, slot));
    slot->end_position = self->delivered - self->epoch * epoch_size;
    slot->skipped = consumer->spec.split.rank == 0 ? self->skipped : 0;
    slot->last = is_last;
    self->skipped = 0;
    return is_last ? finish_epoch(self, slot, failure) : 0;
}

static bool start(sf_shaper *shaper, const sf_start *from)
{
    bucket_shaper *self = SF_CONTAINER(shaper, bucket_shaper, shaper);
    self->epoch = from->epoch;
    self->target = from->epoch * epoch_size_of(self) + from->position;
    self->has_all = self->has_passed_over = false;
    self->released_windows = self->skipped = 0;
    return sf_bucket_marks_start(&self->marks, from, &self->delivered) &&
           self->delivered <= self->target;
}

static void stop(sf_shaper *shaper)
{
    bucket_shaper *self = SF_CONTAINER(shaper, bucket_shaper, shaper);
    sf_bucket_queues_clear(&self->queues);
    sf_bucket_marks_clear(&self->marks);
}

static void close_shaper(sf_shaper *shaper)
{
    bucket_shaper *self = SF_CONTAINER(shaper, bucket_shaper, shaper);
    free(self->picks);
    free(self->keys);
    free(self);
}

sf_shaper *sf_bucket_shaper_open(sf_consumer *consumer, uint32_t first_cursor)
{
    bucket_shaper *self = calloc(1, sizeof *self);
    if (!self)
        return NULL;
    self->shaper = (sf_shaper){start, plan, stop, close_shaper};
    self->consumer = self->queues.consumer = consumer;
    self->queues.count = consumer->stream->open.stream.order.buckets;
    self->marks.queues = &self->queues;
    self->marks.first_cursor = first_cursor;
    self->sequencer_spec = consumer->spec;
    self->sequencer_spec.split =
        (sf_split){(uint32_t)sf_min(global_batch(self), MAX_STEP_SAMPLES), 0, 1, SF_SLICE_EXACT};
    if (epoch_size_of(self)) /* The buckets need samples from beyond the last epoch. */
        self->sequencer_spec.end_epoch = UINT64_MAX;
    self->picks = calloc(self->sequencer_spec.split.batch_size, sizeof *self->picks);
    self->keys = calloc(global_batch(self), sizeof *self->keys);
    if (!self->picks || !self->keys) {
        close_shaper(&self->shaper);
        return NULL;
    }
    consumer->sequencer.spec = &self->sequencer_spec;
    return &self->shaper;
}
