/* One feed's way through a part's lanes: for each, the windows that it is reading or will read
 * next. A visit is a window at its place in a lane, and holds that window. */
#ifndef SF_RUNTIME_SERVER_STREAM_LANES_H
#define SF_RUNTIME_SERVER_STREAM_LANES_H

#include "runtime/ipc/ring.h"
#include "runtime/server/memory/window_cache.h"
#include "sampler/mixer.h"

#define SF_NO_TURN UINT32_MAX

typedef struct sf_window_ref {
    struct sf_window_ref *next;
    sf_window *window;
    uint64_t nth, offset; /* as in sf_lane_cursor */
    uint64_t key;
    uint64_t base;     /* samples of the lane before it; valid once all before it are counted */
    uint64_t estimate; /* of its samples, until it is counted */
} sf_window_ref;

typedef struct {
    sf_window_ref *first, *last;
    sf_window_ref *uncounted; /* the first whose samples are not in the lane's length yet */
    uint32_t window_count;
    uint64_t queued_end; /* samples up to the end of its visits, guesses included */
    bool moved;          /* since its mark was last taken */
    /* The feed takes no samples from it. It is not read, but keeps up with other feeds that do, so
     * that one rank's state has the marks of its whole machine. */
    bool passive;
    bool own;             /* it lies in the rank's stretch of a sorted batch, wholly or in part */
    bool reports_skipped; /* one rank does, so that their numbers add up */
    bool has_had_window;  /* ever */
    uint64_t skipped;     /* samples that ended visits have left out, not taken yet */

    /* The window after the last visit. */
    enum {
        SF_LANE_READY,
        SF_LANE_WAITING,
        SF_LANE_EXHAUSTED
    } state;
    sf_piece piece;
    sf_shard *shard; /* its shard, held so that a decoder keeps its place; or NULL */
    uint64_t nth, offset;
} sf_lane;

typedef struct {
    sf_window_cache *window_cache;
    sf_mix_source *source;
    uint64_t epoch;
    uint32_t count, window_count;

    sf_weave weave;          /* where the feed's next batch starts */
    uint64_t needed_time;    /* it needs samples up to this one now */
    uint32_t stalled_turn;   /* the lane that it waits for, or SF_NO_TURN */
    bool was_refused;        /* in the current run of read-ahead */
    bool has_more_to_skim;   /* and only stopped to let others have their turn */
    bool is_fast_forwarding; /* the index has yet to tell where the lanes stand */
    bool has_unfetched;      /* a first visit may lack bytes that it should have */
    sf_lane *lane;           /* both by turn */
    sf_lane_length *lengths;
} sf_lanes;

/** Lanes start at their marks, and the others at their beginnings. Marks that fit no lane are
 * ignored. Returns NULL if memory is short. */
sf_lanes *sf_lanes_open(sf_window_cache *window_cache, sf_mix_source *source, const sf_split *split,
                        uint64_t epoch, const sf_lane_cursor *cursors, size_t cursor_count);
void sf_lanes_close(sf_lanes *lanes);

/** Whether the feed should have the bytes of a lane's windows fetched. With an index, a peer that
 * is elsewhere in the stream would gain nothing if it did so for that peer's lanes. */
static inline bool sf_lanes_take_bytes(const sf_lanes *lanes, uint32_t turn)
{
    return lanes->source->buffered[turn] &&
           (lanes->lane[turn].own || !lanes->source->dataset->counts.knows_spans);
}

/** Add a visit to the next window of a lane that is ready. Returns false if memory is short. */
bool sf_lanes_append(sf_lanes *lanes, uint32_t turn, sf_window *window);

/** Take the windows that have been scanned since the last call into the lengths. */
void sf_lanes_count(sf_lanes *lanes);
void sf_lanes_count_one(sf_lanes *lanes, uint32_t turn);

/** The visit that has sample `index` of a lane, or NULL if that lies before the lane's mark. */
const sf_window_ref *sf_lanes_find(const sf_lanes *lanes, uint32_t turn, uint64_t index);

/** End the visits whose samples all lie before lanes->weave. */
void sf_lanes_release_used(sf_lanes *lanes);

/** With an index, move lanes that have no visits over the windows that surely lie before `to`.
 * Returns 0, a negative cause, or SF_PENDING. */
int sf_lanes_skim(sf_lanes *lanes, sf_weave to, sf_failure *failure);

/** Where lanes never end: the least counted lane that is not passive and is short of `to`, or
 * SF_NO_TURN. */
uint32_t sf_lanes_find_short(const sf_lanes *lanes, sf_weave to);

/** This rank's share of the samples that were left out of the visits that ended since the last
 * call, or with `rest` in all counted ones. */
uint64_t sf_lanes_take_skipped(sf_lanes *lanes, bool rest);

/** Whether a whole pass has been counted without finding any sample. If that holds for all but
 * passive lanes, those are read from now on. */
bool sf_lanes_are_barren(sf_lanes *lanes);

/** Write the marks that moved since the last call, and return how many. */
uint32_t sf_lanes_take_cursors(sf_lanes *lanes, sf_lane_cursor *cursors);

#endif
