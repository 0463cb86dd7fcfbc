#include "runtime/server/stream/round_sequencer.h"

#include "runtime/server/lanes/fast_forward.h"
#include "runtime/server/lanes/round_queue.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    sf_round_slicer slicer;
    bool is_last;              /* the latest step ends the rank's epoch */
    sf_fast_forward forward[]; /* by source */
} round_state;

static uint64_t epoch_size_of(const sf_sequencer *self)
{
    return self->stream->open.stream.order.epoch_size;
}

static bool round_open(sf_sequencer *self)
{
    const sf_stream *stream = self->stream;
    uint64_t max_lanes = 1;
    for (uint32_t i = 0; i < stream->source_count; i++)
        max_lanes = sf_max(max_lanes, stream->sources[i].order.lanes);
    round_state *state = calloc(1, sizeof *state + stream->source_count * sizeof *state->forward);
    if (!state || !sf_round_slicer_open(&state->slicer, &self->spec->split, &stream->schedule,
                                        stream->open.stream.order.seed, (uint32_t)max_lanes)) {
        free(state);
        return false;
    }
    self->state = state;
    return true;
}

static void round_close(sf_sequencer *self)
{
    round_state *state = self->state;
    sf_round_slicer_close(&state->slicer);
    free(state);
}

static void round_start(sf_sequencer *self)
{
    round_state *state = self->state;
    memset(state->forward, 0, self->stream->source_count * sizeof *state->forward);
    sf_schedule_counts(&self->stream->schedule, self->position, state->slicer.from);
    self->reached = self->position;
}

/* Build a source's rounds from its sample `from` up to its sample `to`. */
static int cover(sf_sequencer *self, uint32_t source, uint64_t from, uint64_t to,
                 sf_failure *failure)
{
    sf_lanes *lanes = self->lanes[source];
    if (!self->is_seeking)
        return sf_round_queue_cover(lanes, from, to, failure);
    sf_fast_forward *forward = &((round_state *)self->state)->forward[source];
    int rc = sf_fast_forward_run(forward, lanes, from, failure);
    if (forward->has_more) /* in a later iteration of the reactor */
        sf_stream_wake(self->stream, sf_now_ms() + 1);
    if (rc == 0)
        rc = sf_round_queue_cover(lanes, from, to, failure);
    sf_lanes_take_skipped(lanes, false); /* these lie before the start, so they do not count */
    if (self->stream->source_count == 1)
        self->reached = sf_min(self->position, lanes->position);
    return rc;
}

/* Where an epoch is one pass, find the end of the next batch and of the epoch. To tell whether the
 * step is the last, this looks a little past the batch. */
static int cover_in_pass(sf_sequencer *self, uint64_t global, uint64_t *epoch_end,
                         sf_failure *failure)
{
    sf_round_slicer *slicer = &((round_state *)self->state)->slicer;
    uint64_t beyond = self->position + global + sf_split_min_samples(&self->spec->split);
    int rc = cover(self, 0, self->position, beyond, failure);
    if (rc != 0)
        return rc;
    *epoch_end = sf_round_queue_epoch_end(self->lanes[0]);
    *slicer->from = self->position = sf_min(self->position, *epoch_end);
    *slicer->to = sf_min(self->position + global, *epoch_end);
    return 0;
}

/* Whether a source gives no sample in the next step, nor ever after. */
static bool is_finished(const sf_round_slicer *slicer, uint32_t source)
{
    return slicer->from[source] == slicer->to[source] &&
           sf_schedule_position(slicer->schedule, source, slicer->to[source]) == SF_NEVER;
}

static int cover_sources(sf_sequencer *self, uint64_t end, sf_failure *failure)
{
    sf_round_slicer *slicer = &((round_state *)self->state)->slicer;
    sf_schedule_counts(slicer->schedule, end, slicer->to);
    /* Go on past a source that stalls, so that read-ahead learns of all that is missing. */
    int rc = 0;
    for (uint32_t i = 0; i < self->stream->source_count && rc >= 0; i++) {
        if (self->lanes[i] && is_finished(slicer, i)) {
            sf_lanes_close(self->lanes[i]);
            self->lanes[i] = NULL;
        }
        int own = self->lanes[i] ? cover(self, i, slicer->from[i], slicer->to[i], failure) : 0;
        rc = own ? own : rc;
    }
    return rc;
}

static int round_step(sf_sequencer *self, sf_rank_step *step, sf_failure *failure)
{
    round_state *state = self->state;
    sf_round_slicer *slicer = &state->slicer;
    const sf_split *split = &self->spec->split;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint64_t epoch_end = sf_sequencer_epoch_start(self) + epoch_size_of(self);
    int rc = epoch_size_of(self)
                 ? cover_sources(self, sf_min(self->position + global, epoch_end), failure)
                 : cover_in_pass(self, global, &epoch_end, failure);
    if (rc != 0)
        return rc;
    self->is_seeking = false;
    for (uint32_t i = 0; i < self->stream->source_count; i++)
        slicer->sources[i] = (sf_round_source){self->lanes[i] ? self->lanes[i]->rounds.first : NULL,
                                               self->stream->sources[i].order.lanes};
    uint64_t end = sf_min(self->position + global, epoch_end);
    state->is_last = epoch_end - end < sf_split_min_samples(split);
    *step = (sf_rank_step){slicer->picks, sf_round_slicer_step(slicer, self->position, end),
                           state->is_last, end};
    if (epoch_size_of(self))
        return 0;
    assert(self->lanes[0]);
    return sf_sequencer_check_stated(self, step, sf_min(self->lanes[0]->rounds.end, epoch_end),
                                     failure);
}

static uint64_t round_advance(sf_sequencer *self)
{
    round_state *state = self->state;
    sf_round_slicer *slicer = &state->slicer;
    uint64_t skipped = 0;
    for (uint32_t i = 0; i < self->stream->source_count; i++) {
        sf_lanes *lanes = self->lanes[i];
        if (lanes && state->is_last && !epoch_size_of(self))
            sf_round_queue_next_epoch(lanes);
        else if (lanes)
            sf_round_queue_advance(lanes, slicer->to[i]);
        skipped += lanes ? sf_lanes_take_skipped(lanes, false)
                         : sf_sequencer_skipped_singles(self, i, slicer->from[i], slicer->to[i]);
        slicer->from[i] = slicer->to[i];
    }
    return skipped;
}

static uint64_t round_min_taken(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn)
{
    uint64_t target = ((const round_state *)self->state)->slicer.from[lanes->source->number];
    uint64_t unbuilt = target - sf_min(target, lanes->rounds.end);
    return lanes->lengths[turn].samples + unbuilt / lanes->count;
}

/* The trainer may stop after this epoch, so only the next one's first window of each lane is read.
 */
static bool lies_beyond_reach(const sf_sequencer *self, const sf_lanes *lanes, uint64_t time)
{
    uint64_t ticks = lanes->source->order.window_rounds * SF_ROUND_TICKS;
    bool has_next = self->epoch + 1 != self->spec->end_epoch;
    return time >= sf_lanes_time(lanes, lanes->epoch + 1, has_next ? ticks : 0);
}

static uint64_t round_distance(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn,
                               uint64_t time)
{
    (void)turn;
    if (time <= lanes->needed_time)
        return 0;
    uint64_t nth = sf_round_queue_estimate(lanes, time);
    if (epoch_size_of(self))
        return sf_sequencer_distance_to(self, lanes, nth);
    return lies_beyond_reach(self, lanes, time) ? SF_NEVER
                                                : sf_max(nth, self->position + 1) - self->position;
}

const sf_sequencer_ops sf_round_sequencer = {
    .open = round_open,
    .close = round_close,
    .start = round_start,
    .step = round_step,
    .advance = round_advance,
    .min_taken = round_min_taken,
    .distance = round_distance,
};
