/* One consumer's progress through the lanes of one source. Each lane has a queue of the windows
 * that it is reading or will read next. Read-ahead appends to it, and the sequencer releases the
 * windows that it has used up.
 *
 *           first                   uncounted    last
 *             v                         v          v
 *     ... [ window ] [ window ]    [ window ] [ window ]    the next window, not queued yet
 *         ^     ^             ^                        ^
 *       base  taken     lengths.samples            queued_end
 *
 * The lower row is indexes of samples in the lane. A window is counted once its scan or the index
 * has told how many samples it has, and all windows before it are counted. Until then its size is
 * an estimate. A lane's cursor names its first window, and lets a resumed job start there.
 *
 * A *time* says when something is due, on a clock that the lanes share. In order 1 it is the index
 * of a sample in its lane. In order 2 it is made from a pass and a tick, and the lanes run on from
 * one pass into the next.
 *
 * Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_LANES_LANES_H
#define SF_RUNTIME_SERVER_LANES_LANES_H

#include "runtime/ipc/ring.h"
#include "runtime/server/exchange/roster.h"
#include "runtime/server/memory/window_cache.h"
#include "sampler/rounds.h"

#define SF_NO_TURN UINT32_MAX

/** Whether a window that is known without its bytes is worth fetching whole. */
typedef enum {
    SF_FETCH_UNDECIDED,
    SF_FETCH_WHOLE,
    SF_FETCH_SINGLY,
} sf_fetch_choice;

/** A window in a lane's queue. It holds the window, which consumers share. */
typedef struct sf_window_ref {
    sf_link link; /* in the window's `queued` */
    struct sf_window_ref *next;
    sf_window *window;
    uint64_t nth, offset; /* as in sf_lane_cursor */
    sf_frame_start frame; /* as in sf_lane_cursor */
    uint64_t key;         /* shuffles the window's samples */
    uint64_t base;        /* the index of its first sample in the lane, once it is counted */
    uint64_t estimate;    /* of its number of samples, until it is counted */

    /* Only in order 2. */
    uint64_t pass;
    sf_lifetime lifetime; /* an estimate until the window is counted */
    sf_fetch_choice choice;
    uint64_t ownership_generation; /* in which the choice was made */
    sf_table_wait wait;            /* for its spans */
} sf_window_ref;

typedef struct {
    sf_window_ref *first, *last;
    sf_window_ref *uncounted; /* the first that is not counted yet, or NULL */
    sf_window_ref *unspent; /* order 2: the first with time left after the rounds that are built */
    uint32_t window_count;
    uint64_t queued_end;   /* the index just past the queued windows, estimates included */
    uint64_t run_out_time; /* when the sample at queued_end is due */
    bool has_had_window;
    bool moved; /* its cursor has changed since it was last taken */

    /* The consumer takes no samples from a passive lane, and loads nothing for it. The lane still
     * follows the windows that other consumers load, so that one rank's state has the cursors of
     * its whole machine. */
    bool passive;
    bool own;             /* it lies in the rank's run of a sorted batch, wholly or in part */
    bool reports_skipped; /* only one rank reports each lane, so that the ranks' numbers add up */
    uint64_t skipped;     /* samples that released windows left out, and that are not reported */

    /* The next window, which follows the queued ones. */
    enum {
        SF_LANE_READY,    /* the members below name it */
        SF_LANE_WAITING,  /* the scan of the last queued window has yet to tell where it starts */
        SF_LANE_EXHAUSTED /* there is none */
    } state;
    sf_piece piece;
    sf_shard *shard; /* held so that its decompressor keeps its place; NULL if exhausted */
    uint64_t nth, offset;
    sf_frame_start frame;
    uint64_t tick; /* order 2: when it starts, in piece.pass; exact if all before it are counted */
    bool needs_scan;    /* order 2, for read-ahead: nothing else tells its count */
    sf_table_wait wait; /* how long it has waited for a peer to tell it */
} sf_lane;

/** The rounds of order 2 that are built from the lanes' counts. It belongs to round_queue.c. */
typedef struct {
    sf_round *first, *last; /* those with samples, from the current one on */
    uint64_t pass, number;  /* of the next round to build */
    uint64_t end;           /* the source's samples before that round */
    uint64_t pass_start;    /* and before that pass, or SF_NEVER if that is not known */
    uint64_t pass_samples;  /* in every pass, or 0 if that is not known yet */
    uint32_t ready_lanes;   /* the first so many turns are counted far enough for the next round */
    bool moved;             /* the current round has changed since its cursor was last taken */
    uint32_t stage;         /* of a curriculum, by which the next round is filtered */
} sf_round_queue;

typedef struct {
    sf_mix_source *source;
    bool has_rounds; /* it follows order 2 */
    uint64_t epoch;  /* in order 2, the pass of the current round */
    uint32_t count;
    uint32_t window_count;     /* in all of the queues */
    uint64_t released_windows; /* so far */
    sf_lane *lane;             /* by turn, as the other arrays are */
    sf_lane_length *lengths;
    sf_round_queue rounds;

    /* Set by the sequencer. */
    uint64_t position;       /* how many samples the source gives before the next batch */
    uint64_t *taken;         /* each lane's part of those; read it through sf_lanes_taken() */
    uint64_t needed_time;    /* samples that are due up to this time are needed now */
    uint32_t stalled_turn;   /* the lane whose count the sequencer waits for, or SF_NO_TURN */
    bool is_fast_forwarding; /* the index has yet to tell where the lanes stand */

    /* For read-ahead. */
    bool has_unfetched; /* a window was queued without its bytes */
    uint64_t knowledge; /* changes when counts come from an index or a peer */
    bool was_refused;   /* a load could not start in the current run */
} sf_lanes;

/** Open the lanes of `source`, each at the beginning of `epoch`, which in order 2 is a pass.
 * Returns NULL if memory is short. */
sf_lanes *sf_lanes_open(sf_mix_source *source, const sf_split *split, uint64_t epoch);
/** Release all queued windows, and free the lanes. `lanes` may be NULL. */
void sf_lanes_close(sf_lanes *lanes);

/** How many of a lane's counted samples lie before the next batch. */
static inline uint64_t sf_lanes_taken(const sf_lanes *lanes, uint32_t turn)
{
    return sf_min(lanes->taken[turn], lanes->lengths[turn].samples);
}

/* A time of order 2 has the tick in its low bits, and above them the pass, counted from `epoch`. */
#define SF_TICK_BITS 44

/** The time of a tick in a pass that is no earlier than lanes->epoch. It is never 0. */
static inline uint64_t sf_lanes_time(const sf_lanes *lanes, uint64_t pass, uint64_t tick)
{
    return sf_min(pass - lanes->epoch, UINT64_MAX >> (SF_TICK_BITS + 1)) << SF_TICK_BITS |
           sf_min(tick + 1, (UINT64_C(1) << SF_TICK_BITS) - 1);
}

/** When the first sample of a counted window is due. */
static inline uint64_t sf_lanes_start_time(const sf_lanes *lanes, const sf_window_ref *queued)
{
    return lanes->has_rounds ? sf_lanes_time(lanes, queued->pass, queued->lifetime.start)
                             : queued->base;
}

/** Order 1: whether this consumer should fetch the bytes of a lane's windows. With an index it
 * fetches only its rank's lanes, since another rank may be elsewhere in the order. Without one it
 * fetches every buffered lane, because those have to be scanned anyway. */
static inline bool sf_lanes_take_bytes(const sf_lanes *lanes, uint32_t turn)
{
    return lanes->source->buffered[turn] &&
           (lanes->lane[turn].own || !sf_piece_counts_know_spans(&lanes->source->counts));
}

/** Release a lane's windows, and make it go on with the window at `offset` in its `nth` piece. In
 * order 1, `before` samples precede that window. In order 2 it starts at tick `before` of the pass
 * lanes->epoch. */
void sf_lanes_place(sf_lanes *lanes, uint32_t turn, uint64_t nth, uint64_t offset, uint64_t before);
/** Tell where a decompressor can start for the next window of a lane that has just been placed. */
void sf_lanes_set_frame(sf_lanes *lanes, uint32_t turn, sf_frame_start frame);
/** Order 2: count times from a later pass, before which no lane has a window left. */
void sf_lanes_enter_pass(sf_lanes *lanes, uint64_t pass);

/** Queue and hold `window`, which is the next one of a lane that is SF_LANE_READY. Returns false if
 * memory is short. */
bool sf_lanes_append(sf_lanes *lanes, uint32_t turn, sf_window *window);

/** Add the windows that were scanned since the last call to the lengths of all lanes, or of one. */
void sf_lanes_count(sf_lanes *lanes);
void sf_lanes_count_one(sf_lanes *lanes, uint32_t turn);

/** The counted window that has sample `index` of a lane. Returns NULL if that sample lies before
 * the lane's cursor. */
sf_window_ref *sf_lanes_find(const sf_lanes *lanes, uint32_t turn, uint64_t index);

/** Release the first window of a lane, which must be counted. */
void sf_lanes_release_first(sf_lanes *lanes, uint32_t turn);
/** Order 1: release the windows whose samples have all been taken. */
void sf_lanes_release_used(sf_lanes *lanes);

/** Order 1: use the index to move a lane with an empty queue over the windows that lie wholly
 * within its first `samples`. Each window takes one off `*allowance`. Returns 0, a negative cause,
 * or SF_PENDING if the allowance is used up or the index has yet to answer. */
int sf_lanes_fast_forward(sf_lanes *lanes, uint32_t turn, uint64_t samples, uint32_t *allowance,
                          sf_failure *failure);

/** Note that the sequencer waits for more of a lane to be counted, and needs all that is due up to
 * `time`. Returns SF_PENDING, or a negative cause if the window that it waits for has failed. */
int sf_lanes_stall(sf_lanes *lanes, uint32_t turn, uint64_t time, sf_failure *failure);

/** Order 1: returns a negative cause if a whole pass has been counted and every sample was skipped,
 * and otherwise 0. Without this check, endless lanes would be read for ever. If only passive lanes
 * could still have a sample, they are made active. */
int sf_lanes_check_for_samples(sf_lanes *lanes, sf_failure *failure);

/** This rank's share of the samples that were left out of the windows released since the last call.
 * With `at_end`, the counted windows that are still queued are included. */
uint64_t sf_lanes_take_skipped(sf_lanes *lanes, bool at_end);

#endif
