/* A sequencer answers "what comes next" for one consumer. It keeps the consumer's position in the
 * order and its lanes, slices the next batch, and tells read-ahead how soon a window is needed.
 *
 * Each way of merging lanes is one sf_sequencer_ops, which joins the pure arithmetic in sampler/
 * to lanes that are still being counted. The batch planner, read-ahead, eviction and the warnings
 * see only this header and lanes.h. consumer.c chooses the implementation:
 *
 *     round_sequencer.c    order 2
 *     weave_sequencer.c    order 1, where an epoch is one pass and each lane ends with its pieces
 *     mixer_sequencer.c    order 1, where lanes never end; and where each piece is one sample
 *
 * Three kinds of number are kept apart:
 *
 *     position    counts the samples of all lanes and sources, in delivery order
 *     index       counts the samples of one lane
 *     time        says when a sample is due, on a clock that the lanes of one source share
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0, SF_PENDING
 * (call it again in a later pump), or a negative cause with `failure` filled in. */
#ifndef SF_RUNTIME_SERVER_STREAM_SEQUENCER_H
#define SF_RUNTIME_SERVER_STREAM_SEQUENCER_H

#include "runtime/server/lanes/lanes.h"
#include "runtime/server/stream/stream.h"

/** This rank's part of the next global batch. */
typedef struct {
    const sf_pick *picks;  /* owned by the sequencer, and valid until its next step */
    uint32_t count;        /* 0 only if the rank has no step left in the epoch */
    bool last;             /* the rank has no further step in the epoch */
    uint64_t end_position; /* just after the global batch */
} sf_rank_step;

typedef struct sf_sequencer sf_sequencer;

typedef struct {
    /** Whether each epoch has lanes of its own, which needs a stream with one source. Otherwise the
     * lanes run on through all epochs. */
    bool lanes_end_with_epoch;

    /** Allocate `state`. Returns false, leaving nothing to close, if memory is short. */
    bool (*open)(sf_sequencer *self);
    void (*close)(sf_sequencer *self);
    /** Take note of a new `position` after a start or in a new epoch, and set `reached`. */
    void (*start)(sf_sequencer *self);

    /** Finish seeking, and slice the global batch at `position` without moving past it. On
     * success, the window of every pick is counted. Sets the lanes' needed_time, and the
     * stalled_turn of those that it has to wait for. */
    int (*step)(sf_sequencer *self, sf_rank_step *step, sf_failure *failure);
    /** Move the lanes past the latest step. Returns this rank's share of the samples that were
     * skipped on the way. */
    uint64_t (*advance)(sf_sequencer *self);

    /** A lower bound on the samples that a lane gives before `position`, unless it ends first.
     * Order 2 can only estimate it, which is enough to warn of a long seek. */
    uint64_t (*min_taken)(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn);
    /** How far off a lane's sample at `time` is, in a unit that all of the stream's sources and
     * consumers share. Returns 0 if it is needed now, and SF_NEVER if it should not be read yet.
     * `lanes` are the current epoch's, and the next epoch's times continue from their end. */
    uint64_t (*distance)(const sf_sequencer *self, const sf_lanes *lanes, uint32_t turn,
                         uint64_t time);
} sf_sequencer_ops;

/** Other modules read these members. Only sequencer.c and the implementations write them. */
struct sf_sequencer {
    sf_stream *stream;
    const sf_feed_spec *spec;
    const sf_sequencer_ops *ops; /* NULL before the first start */
    void *state;                 /* the implementation's own */

    sf_lanes **lanes;     /* by source; NULL while stopped, and for a source that has no windows */
    sf_lanes *next_lanes; /* the next epoch's, once read-ahead has asked for them */

    uint64_t epoch;
    /* Where the next batch starts, from the start of the epoch, or with an epoch_size from the
     * start of epoch 0. */
    uint64_t position;
    /* How far the order is known. This is less than `position` only while a seek needs more counts
     * to tell which windows lie there. */
    uint64_t reached;
    bool is_seeking; /* the lanes have yet to catch up with the position of the latest start */
    bool started_at_cursors;
    bool started_midway; /* after the stream's or the epoch's first position */
};

/** Begin stopped. `stream` and `spec` must outlive the sequencer. Returns false if memory is short;
 * it needs closing either way. */
bool sf_sequencer_open(sf_sequencer *self, sf_stream *stream, const sf_feed_spec *spec);
void sf_sequencer_close(sf_sequencer *self);

/** Start a stopped sequencer of a ready stream at `start`, which its cursors follow in memory.
 * `ops` must be the same each time. Returns false if memory is short; then stop it. */
bool sf_sequencer_start(sf_sequencer *self, const sf_sequencer_ops *ops, const sf_start *start);
/** Close the lanes, which releases their windows. */
void sf_sequencer_stop(sf_sequencer *self);
/** Add the windows that were scanned since the last call to the lengths of all lanes. */
void sf_sequencer_count(sf_sequencer *self);

/** Slice the next batch. It stays the next one until sf_sequencer_advance(). */
static inline int sf_sequencer_step(sf_sequencer *self, sf_rank_step *step, sf_failure *failure)
{
    return self->ops->step(self, step, failure);
}

/** Move past `step`, and release the windows that it used up. Returns this rank's share of the
 * samples that were skipped. */
uint64_t sf_sequencer_advance(sf_sequencer *self, const sf_rank_step *step);
/** Go on to the next epoch, after the last step of this one. Returns false if memory is short; then
 * stop the sequencer. */
bool sf_sequencer_begin_next_epoch(sf_sequencer *self);
/** The next epoch's lanes, which are opened at the first call. Returns NULL if there is no next
 * epoch, or if memory is short. Call it only where lanes end. */
sf_lanes *sf_sequencer_next_lanes(sf_sequencer *self);

/** The position at which the current epoch starts. */
static inline uint64_t sf_sequencer_epoch_start(const sf_sequencer *self)
{
    return self->epoch * self->stream->open.stream.order.epoch_size;
}

/** For implementations with an epoch_size: the distance to the sample `nth` of the lanes' source,
 * in positions. It is at least 1, and SF_NEVER if the source should not be read ahead yet. */
uint64_t sf_sequencer_distance_to(const sf_sequencer *self, const sf_lanes *lanes, uint64_t nth);

/** For implementations: this rank's share of what a source of single samples skips while it gives
 * its samples [from, to). */
uint64_t sf_sequencer_skipped_singles(const sf_sequencer *self, uint32_t source, uint64_t from,
                                      uint64_t to);

/** For implementations where an epoch is one pass: fail if `step` shows that the user's files of
 * counts are wrong. The pass has at least `found` samples, and exactly so many at its last step. */
int sf_sequencer_check_stated(const sf_sequencer *self, const sf_rank_step *step, uint64_t found,
                              sf_failure *failure);

/** For implementations of order 1: with an index, move the lanes over the windows that lie wholly
 * before `position`, without reading them. Without an index it does nothing. */
int sf_sequencer_fast_forward(const sf_sequencer *self, sf_lanes *lanes, sf_failure *failure);

#endif
