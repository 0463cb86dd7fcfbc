/* The weave of order 2. docs/order.md is the specification.
 *
 * Every piece lasts equally long, however many samples it has, so each kind of sample gets its
 * share from the start. Time passes in rounds, and a window gives an equal part of its samples in
 * each round of its life. Lanes start in groups, one round apart. With two groups of two lanes,
 * pieces that last two rounds, and each piece's samples in brackets:
 *
 *                round 0   1    2    3
 *     turn 0          [ 8      ][ 6      ]
 *     turn 1          [ 40     ][ 8      ]
 *     turn 2               [ 6      ]
 *     turn 3               [ 8      ]
 *
 *     samples          24   31   14    7
 *
 * Within a round, shares.h deals the positions to the lanes. A global batch is a stretch of the
 * rounds. It is sorted by lane number and cut into runs, as in slice.h. Since every stretch has
 * each lane's share, a rank stays with the same lanes for as long as their windows last. */
#ifndef SF_SAMPLER_ROUNDS_H
#define SF_SAMPLER_ROUNDS_H

#include "sampler/order.h"
#include "sampler/schedule.h"
#include "sampler/shares.h"
#include "sampler/slice.h"

#define SF_ROUND_TICKS UINT64_C(4096)

/** When a window gives its samples, in ticks from the start of its pass. */
typedef struct {
    uint64_t start, duration;
} sf_lifetime;

/** The tick at which a lane starts its first window of a pass. */
uint64_t sf_lane_start_tick(const sf_order *order, uint32_t turn);
/** The ticks that a window lasts. `sample_bytes` is the size of all its samples, skipped ones too,
 * and matters only where a piece is a whole shard. */
uint64_t sf_window_duration(const sf_order *order, uint32_t shard, uint64_t sample_bytes);
/** How many of its `count` samples the window with this key gives before `tick`. */
uint64_t sf_window_given(uint64_t key, uint64_t count, sf_lifetime lifetime, uint64_t tick);

/** One round of one source, or a part of a filtered round. A round is a single block, which free()
 * releases. */
typedef struct sf_round {
    struct sf_round *next; /* the source's next round that has samples */
    uint64_t pass, number;
    uint64_t start;   /* the source's samples before it */
    uint64_t *firsts; /* by lane number: the index in its lane of the first sample in this round */
    sf_shares shares; /* its leaves are the lanes, by number */
    uint64_t count;   /* of its samples: those of all lanes, unless it was cut short */
    uint64_t origin;  /* the `start` of its round's first part */
    /* If it is filtered: lane after lane, how far each admitted sample lies from the lane's entry
     * in `firsts`. Otherwise NULL. */
    const uint32_t *admitted;
} sf_round;

/** Allocate a round, or return NULL. Describe every lane with sf_round_set_lane(), and then call
 * sf_round_seal(). */
sf_round *sf_round_new(const sf_order *order, uint64_t pass, uint64_t number, uint64_t start);
/** The lane at `turn` gives its samples [first, end) in this round. */
void sf_round_set_lane(sf_round *round, uint32_t turn, uint64_t first, uint64_t end);
void sf_round_seal(sf_round *round, const sf_order *order);

/** The source's samples up to the end of a sealed round. */
static inline uint64_t sf_round_end(const sf_round *round)
{
    return round->start + round->count;
}

/** Filter a sealed round. `bands` has the band of each of its samples, lane after lane by number. A
 * lane keeps those of the first `admitted_bands`, after the number of samples that it has `passed`.
 * The result is sealed, and begins at `start`. Returns NULL if memory is short. */
sf_round *sf_round_admit(const sf_round *offer, const sf_order *order, const uint16_t *bands,
                         uint32_t admitted_bands, const uint64_t *passed, uint64_t start);
/** End a filtered round early, at the source's sample `end`. Each lane that has given any sample
 * gets its entry in `passed` set to just after its last. Returns false if memory is short. */
bool sf_round_cut(sf_round *round, uint64_t end, uint64_t *passed);

/** About how many samples the rank takes from the lane at `turn` in this round. */
double sf_round_rank_share(const sf_round *round, const sf_split *split, uint32_t turn);

/** Where a source's samples come from. */
typedef struct {
    /* Its rounds, which cover the batch. If this is NULL, its pieces are single samples. */
    const sf_round *rounds;
    uint32_t lanes;
} sf_round_source;

/** Slices the batches of order 2, for one dataset or a mix. */
typedef struct {
    sf_split split;
    const sf_schedule *schedule;
    uint64_t seed;

    /* By source. The caller sets these before each step. The batch has the samples [from, to). */
    sf_round_source *sources;
    uint64_t *from, *to;

    sf_pick *picks; /* the result of the latest step */

    /* Scratch space. */
    sf_shares slots;
    sf_leaf_share *source_shares, *lane_shares;
    uint64_t *lane_slots;
} sf_round_slicer;

/** `schedule` must outlive the slicer, and no source may have more than `max_lanes`. Returns false
 * if memory is short, leaving nothing to close. */
bool sf_round_slicer_open(sf_round_slicer *slicer, const sf_split *split,
                          const sf_schedule *schedule, uint64_t seed, uint32_t max_lanes);
void sf_round_slicer_close(sf_round_slicer *slicer);

/** Slice the global batch of the positions [position, end) into slicer->picks, and return their
 * number. It is 0 if the rank takes no step with such a batch. */
uint32_t sf_round_slicer_step(sf_round_slicer *slicer, uint64_t position, uint64_t end);

#endif
