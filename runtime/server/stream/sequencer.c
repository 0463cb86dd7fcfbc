#include "runtime/server/stream/sequencer.h"

#include <stdlib.h>

/* A lane is moved over at most so many windows in one pump, so that I/O and the other consumers
 * are not held up by a long seek. */
enum {
    MAX_FAST_FORWARD_WINDOWS = 1024
};

bool sf_sequencer_open(sf_sequencer *self, sf_stream *stream, const sf_feed_spec *spec)
{
    *self = (sf_sequencer){
        .stream = stream,
        .spec = spec,
        .lanes = calloc(stream->source_count, sizeof(sf_lanes *)),
    };
    return self->lanes != NULL;
}

void sf_sequencer_close(sf_sequencer *self)
{
    sf_sequencer_stop(self);
    if (self->ops)
        self->ops->close(self);
    free(self->lanes);
    *self = (sf_sequencer){0};
}

static sf_lanes *open_lanes(const sf_sequencer *self, uint32_t source, uint64_t epoch)
{
    return sf_lanes_open(&self->stream->sources[source], &self->spec->split, epoch,
                         self->ops->due_time);
}

bool sf_sequencer_start(sf_sequencer *self, const sf_sequencer_ops *ops, const sf_start *start)
{
    self->epoch = start->epoch;
    self->position = sf_sequencer_epoch_start(self) + start->position;
    self->is_seeking = self->position > 0;
    self->started_at_cursors = start->cursor_count > 0;
    if (!self->ops && !ops->open(self))
        return false;
    self->ops = ops;
    for (uint32_t i = 0; i < self->stream->source_count; i++) {
        if (self->stream->sources[i].by_sample)
            continue;
        self->lanes[i] = open_lanes(self, i, self->epoch);
        if (!self->lanes[i])
            return false;
        sf_lanes_apply_cursors(self->lanes[i], (const void *)(start + 1), start->cursor_count);
    }
    ops->start(self);
    return true;
}

void sf_sequencer_stop(sf_sequencer *self)
{
    for (uint32_t i = 0; self->lanes && i < self->stream->source_count; i++) {
        sf_lanes_close(self->lanes[i]);
        self->lanes[i] = NULL;
    }
    sf_lanes_close(self->next_lanes);
    self->next_lanes = NULL;
}

void sf_sequencer_count(sf_sequencer *self)
{
    for (uint32_t i = 0; i < self->stream->source_count; i++) {
        if (self->lanes[i])
            sf_lanes_count(self->lanes[i]);
    }
    if (self->next_lanes)
        sf_lanes_count(self->next_lanes);
}

uint64_t sf_sequencer_advance(sf_sequencer *self, const sf_rank_step *step)
{
    self->position = self->reached = step->end_position;
    return self->ops->advance(self);
}

bool sf_sequencer_begin_next_epoch(sf_sequencer *self)
{
    self->epoch++;
    self->position = sf_sequencer_epoch_start(self); /* this passes over a dropped tail */
    if (self->ops->lanes_end_with_epoch) {
        sf_lanes_close(self->lanes[0]);
        self->lanes[0] = self->next_lanes ? self->next_lanes : open_lanes(self, 0, self->epoch);
        self->next_lanes = NULL;
        if (!self->lanes[0])
            return false;
        sf_lanes_count(self->lanes[0]);
    }
    self->ops->start(self);
    return true;
}

sf_lanes *sf_sequencer_next_lanes(sf_sequencer *self)
{
    if (!self->next_lanes && self->epoch + 1 != self->spec->end_epoch)
        self->next_lanes = open_lanes(self, 0, self->epoch + 1);
    return self->next_lanes;
}

int sf_sequencer_fast_forward(const sf_sequencer *self, sf_lanes *lanes, sf_failure *failure)
{
    int rc = 0;
    bool has_more = false;
    for (uint32_t turn = 0;
         lanes->source->dataset->counts.knows_counts && turn < lanes->count && rc >= 0; turn++) {
        if (lanes->lane[turn].passive)
            continue;
        uint32_t allowance = MAX_FAST_FORWARD_WINDOWS;
        int lane_rc = sf_lanes_fast_forward(lanes, turn, self->ops->min_taken(self, lanes, turn),
                                            &allowance, failure);
        has_more |= allowance == 0;
        rc = lane_rc ? lane_rc : rc;
    }
    lanes->is_fast_forwarding = rc == SF_PENDING;
    if (has_more) /* in a later iteration of the reactor */
        sf_stream_wake(self->stream, sf_now_ms() + 1);
    return rc;
}
