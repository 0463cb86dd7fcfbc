#include "runtime/server/stream/weave_sequencer.h"

#include <stdlib.h>

typedef struct {
    sf_slicer slicer;
    sf_weave weave; /* it stands at the sequencer's `reached` */
    sf_step step;   /* the latest */
} weave_state;

static bool weave_open(sf_sequencer *self)
{
    weave_state *state = calloc(1, sizeof *state);
    if (!state ||
        !sf_slicer_open(&state->slicer, &self->spec->split, self->stream->sources->order.lanes)) {
        free(state);
        return false;
    }
    self->state = state;
    return true;
}

static void weave_close(sf_sequencer *self)
{
    weave_state *state = self->state;
    sf_slicer_close(&state->slicer);
    free(state);
}

static void weave_start(sf_sequencer *self)
{
    weave_state *state = self->state;
    state->weave = (sf_weave){0};
    self->reached = 0;
}

/* Bring the lanes to where the weave stands. */
static void move_lanes(sf_sequencer *self)
{
    const weave_state *state = self->state;
    sf_lanes *lanes = self->lanes[0];
    self->reached = lanes->position = state->weave.position;
    sf_weave_list_taken(&state->weave, lanes->count, lanes->taken);
    sf_lanes_release_used(lanes);
}

/* A lane gives the fewest samples if no other lane ends on the way. */
static uint64_t weave_min_taken(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn)
{
    const sf_weave *weave = &((const weave_state *)self->state)->weave;
    uint64_t from_round_start = weave->turn + self->position - weave->position;
    return weave->round + sf_even_taken(sf_even_weave(from_round_start, lanes->count), turn);
}

static int seek(sf_sequencer *self, sf_failure *failure)
{
    sf_weave *weave = &((weave_state *)self->state)->weave;
    sf_lanes *lanes = self->lanes[0];
    int rc = sf_sequencer_fast_forward(self, lanes, failure);
    if (rc != 0)
        return rc;
    sf_weave_result result = sf_weave_advance(weave, lanes->lengths, lanes->count, self->position);
    move_lanes(self);
    sf_lanes_take_skipped(lanes, false); /* these lie before the start, so they do not count */
    if (result == SF_WEAVE_STALLED)
        return sf_lanes_stall(lanes, weave->turn, lanes->lengths[weave->turn].samples, failure);
    self->position = weave->position; /* the epoch may have ended first */
    self->is_seeking = false;
    return 0;
}

static uint64_t counted_samples(const sf_lanes *lanes)
{
    uint64_t found = 0;
    for (uint32_t turn = 0; turn < lanes->count; turn++)
        found += lanes->lengths[turn].samples;
    return found;
}

static int weave_step(sf_sequencer *self, sf_rank_step *out, sf_failure *failure)
{
    weave_state *state = self->state;
    sf_lanes *lanes = self->lanes[0];
    sf_step *step = &state->step;
    int rc = sf_lanes_check_for_samples(lanes, failure);
    if (rc == 0 && self->is_seeking)
        rc = seek(self, failure);
    if (rc != 0)
        return rc;
    if (!sf_slicer_step(&state->slicer, &state->weave, lanes->lengths, step))
        return sf_lanes_stall(lanes, step->end.turn, lanes->lengths[step->end.turn].samples,
                              failure);
    lanes->needed_time = step->end.round;
    *out = (sf_rank_step){state->slicer.picks, step->count, step->last, step->end.position};
    return sf_sequencer_check_stated(self, out, counted_samples(lanes), failure);
}

static uint64_t weave_advance(sf_sequencer *self)
{
    weave_state *state = self->state;
    state->weave = state->step.end;
    move_lanes(self);
    return sf_lanes_take_skipped(self->lanes[0], state->step.last);
}

static uint64_t weave_distance(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn,
                               uint64_t time)
{
    (void)self;
    (void)turn;
    return time > lanes->needed_time ? time - lanes->needed_time : 0;
}

const sf_sequencer_ops sf_weave_sequencer = {
    .lanes_end_with_epoch = true,
    .open = weave_open,
    .close = weave_close,
    .start = weave_start,
    .step = weave_step,
    .advance = weave_advance,
    .min_taken = weave_min_taken,
    .distance = weave_distance,
};
