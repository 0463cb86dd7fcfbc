#include "runtime/server/stream/mixer_sequencer.h"

#include "sampler/mixer.h"

#include <stdlib.h>

static bool mixer_open(sf_sequencer *self)
{
    const sf_stream *stream = self->stream;
    uint32_t lanes[SF_MAX_SOURCES];
    for (uint32_t i = 0; i < stream->source_count; i++)
        lanes[i] = stream->sources[i].order.lanes;
    sf_mixer *mixer = malloc(sizeof *mixer);
    if (!mixer || !sf_mixer_open(mixer, &self->spec->split, &stream->schedule, lanes)) {
        free(mixer);
        return false;
    }
    self->state = mixer;
    return true;
}

static void mixer_close(sf_sequencer *self)
{
    sf_mixer_close(self->state);
    free(self->state);
}

static void mixer_start(sf_sequencer *self)
{
    sf_mixer *mixer = self->state;
    sf_schedule_counts(mixer->schedule, self->position, mixer->from);
    self->reached = self->position;
}

static uint64_t mixer_min_taken(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn)
{
    const sf_mixer *mixer = self->state;
    return sf_even_taken(sf_even_weave(mixer->from[lanes->source->number], lanes->count), turn);
}

/* Bring the lanes to where their source has given `count` samples. */
static void move_lanes(sf_lanes *lanes, uint64_t count)
{
    if (lanes->position == count)
        return;
    sf_weave weave = sf_even_weave(count, lanes->count);
    sf_weave_list_taken(&weave, lanes->count, lanes->taken);
    lanes->position = count;
}

/* Of the active lanes that are not counted as far as `end`, the shortest, or SF_NO_TURN. */
static uint32_t find_short_lane(const sf_lanes *lanes, sf_weave end)
{
    uint32_t shortest = SF_NO_TURN;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        uint64_t samples = lanes->lengths[turn].samples;
        if (samples < sf_even_taken(end, turn) && !lanes->lane[turn].passive &&
            (shortest == SF_NO_TURN || samples < lanes->lengths[shortest].samples))
            shortest = turn;
    }
    return shortest;
}

/* Stall until a source's active lanes are counted from its sample `from` up to its sample `to`. */
static int await_counts(const sf_sequencer *self, sf_lanes *lanes, uint64_t from, uint64_t to,
                        sf_failure *failure)
{
    sf_weave end = sf_even_weave(to, lanes->count);
    move_lanes(lanes, from);
    uint32_t turn = find_short_lane(lanes, end);
    if (turn != SF_NO_TURN || self->is_seeking) {
        sf_lanes_release_used(lanes);
        int rc = sf_lanes_check_for_samples(lanes, failure);
        if (rc == 0)
            rc = sf_sequencer_fast_forward(self, lanes, failure);
        if (rc != 0)
            return rc;
        turn = find_short_lane(lanes, end);
    }
    if (self->is_seeking)
        sf_lanes_take_skipped(lanes, false); /* these lie before the start, so they do not count */
    if (turn != SF_NO_TURN)
        return sf_lanes_stall(lanes, turn, lanes->lengths[turn].samples, failure);
    lanes->needed_time = end.round;
    return 0;
}

/* Whether a source gives no sample in the latest step, nor ever after. */
static bool is_finished(const sf_mixer *mixer, uint32_t source)
{
    return mixer->from[source] == mixer->to[source] &&
           sf_schedule_position(mixer->schedule, source, mixer->to[source]) == SF_NEVER;
}

static int mixer_step(sf_sequencer *self, sf_rank_step *out, sf_failure *failure)
{
    const sf_stream *stream = self->stream;
    sf_mixer *mixer = self->state;
    uint64_t epoch_size = stream->open.stream.order.epoch_size;
    uint64_t epoch_end =
        epoch_size ? sf_sequencer_epoch_start(self) + epoch_size : stream->sources->order.pieces;
    sf_step step;
    sf_mixer_step(mixer, self->position, epoch_end, &step);
    *out = (sf_rank_step){mixer->picks, step.count, step.last, step.end.position};
    for (const sf_pick *pick = mixer->picks; pick < mixer->picks + step.count; pick++) {
        if (self->lanes[pick->source])
            self->lanes[pick->source]->lane[pick->turn].passive = false;
    }
    /* Go on past a source that stalls, so that read-ahead learns of all that is missing. */
    int rc = 0;
    for (uint32_t i = 0; i < stream->source_count && rc >= 0; i++) {
        if (!self->lanes[i] || is_finished(mixer, i))
            continue;
        int source_rc = await_counts(self, self->lanes[i], mixer->from[i], mixer->to[i], failure);
        rc = source_rc ? source_rc : rc;
    }
    self->is_seeking &= rc != 0;
    return rc;
}

static uint64_t mixer_advance(sf_sequencer *self)
{
    const sf_mixer *mixer = self->state;
    uint64_t skipped = 0;
    for (uint32_t i = 0; i < self->stream->source_count; i++) {
        sf_lanes *lanes = self->lanes[i];
        if (lanes) {
            move_lanes(lanes, mixer->to[i]);
            sf_lanes_release_used(lanes);
        }
        skipped += lanes ? sf_lanes_take_skipped(lanes, false)
                         : sf_sequencer_skipped_singles(self, i, mixer->from[i], mixer->to[i]);
        mixer->from[i] = mixer->to[i];
    }
    return skipped;
}

static uint64_t mixer_distance(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn,
                               uint64_t time)
{
    if (time <= lanes->needed_time && lanes->stalled_turn != SF_NO_TURN)
        return 0;
    return sf_sequencer_distance_to(self, lanes, time * lanes->count + turn);
}

const sf_sequencer_ops sf_mixer_sequencer = {
    .open = mixer_open,
    .close = mixer_close,
    .start = mixer_start,
    .step = mixer_step,
    .advance = mixer_advance,
    .min_taken = mixer_min_taken,
    .distance = mixer_distance,
};
