#include "runtime/server/stream/sequencer.h"

#include "runtime/server/lanes/cursors.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    /* A lane is moved over at most so many windows in one pump, so that I/O and the other consumers
     * are not held up by a long seek. */
    MAX_FAST_FORWARD_WINDOWS = 1024,
    /* A source is read ahead only once its next sample is within so many global batches. */
    HORIZON_BATCHES = 1024,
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
    /* With an epoch_size, every epoch is a stretch of the stream that begins with pass 0. */
    return sf_lanes_open(&self->stream->sources[source], &self->spec->split,
                         self->stream->open.stream.order.epoch_size ? 0 : epoch);
}

bool sf_sequencer_start(sf_sequencer *self, const sf_sequencer_ops *ops, const sf_start *start)
{
    self->epoch = start->epoch;
    self->position = sf_sequencer_epoch_start(self) + start->position;
    self->is_seeking = self->started_midway = self->position > 0;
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

uint64_t sf_sequencer_distance_to(const sf_sequencer *self, const sf_lanes *lanes, uint64_t nth)
{
    const sf_schedule *schedule = &self->stream->schedule;
    const sf_split *split = &self->spec->split;
    uint32_t source = lanes->source->number;
    uint64_t horizon =
        self->position + (uint64_t)HORIZON_BATCHES * split->batch_size * split->world_size;
    uint64_t position = sf_schedule_position(schedule, source, sf_max(nth, lanes->position));
    if (position == SF_NEVER ||
        position / lanes->source->order.settings.epoch_size >= self->spec->end_epoch ||
        sf_schedule_position(schedule, source, lanes->position) >= horizon)
        return SF_NEVER;
    return sf_max(position, self->position + 1) - self->position;
}

/* Such a source drops the samples that lack a field when it opens. Rank 0 reports their number at
 * the start of each of its passes. */
uint64_t sf_sequencer_skipped_singles(const sf_sequencer *self, uint32_t source, uint64_t from,
                                      uint64_t to)
{
    const sf_mix_source *own = &self->stream->sources[source];
    uint64_t pass = own->order.pieces;
    uint64_t begun = (sf_round_up(to, pass) - sf_round_up(from, pass)) / pass;
    return self->spec->split.rank == 0 ? begun * own->skipped_ids : 0;
}

/* len() has promised the stated number of samples, and ranks that disagree about it would hang. */
int sf_sequencer_check_stated(const sf_sequencer *self, const sf_rank_step *step, uint64_t found,
                              sf_failure *failure)
{
    const sf_dataset *dataset = self->stream->datasets;
    uint64_t stated = sf_dataset_stated_samples(dataset);
    if (!stated ||
        (!step->last && step->end_position + sf_split_min_samples(&self->spec->split) <= stated))
        return 0;
    if (found == stated || (found < stated && self->stream->damages.count > 0))
        return 0;
    return sf_fail(failure, SF_CAUSE_DATA,
                   "%s: the counts are stale, or follow other rules: they add up to %" PRIu64
                   " samples, but the shards have %s%" PRIu64 "; use shardfeed index",
                   sf_url_redact(dataset->spec->index[0]).text, stated,
                   step->last ? "" : "at least ", found);
}

int sf_sequencer_fast_forward(const sf_sequencer *self, sf_lanes *lanes, sf_failure *failure)
{
    int rc = 0;
    bool has_more = false;
    for (uint32_t turn = 0;
         sf_piece_counts_know_all(&lanes->source->counts) && turn < lanes->count && rc >= 0;
         turn++) {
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
