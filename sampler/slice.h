/* Cuts a global batch into one run for each rank, and decides what becomes of an epoch's tail.
 *
 * A global batch is sorted by (lane number, position) before it is cut, so that a rank keeps to the
 * same few lanes. A lane's number is its turn with the bits reversed. With four lanes, two ranks
 * and an epoch's last batch of seven samples:
 *
 *     position       0  1  2  3  4  5  6
 *     turn           0  1  2  3  0  1  2
 *     lane number    0  2  1  3  0  2  1
 *
 *     sorted         0  4  2  6 | 1  5  3
 *                      rank 0   | rank 1
 *
 * With SF_SLICE_PAD rank 1 also gets a pad, which repeats position 1. With SF_SLICE_EXACT it gets
 * only its three samples, and with SF_SLICE_DROP neither rank takes this step. */
#ifndef SF_SAMPLER_SLICE_H
#define SF_SAMPLER_SLICE_H

#include "sampler/weave.h"

typedef enum {
    SF_SLICE_PAD,
    SF_SLICE_DROP,
    SF_SLICE_EXACT,
} sf_slice_tail;

/** One rank's place in its job. */
typedef struct {
    uint32_t batch_size;
    uint32_t rank;
    uint32_t world_size;
    uint32_t tail; /* an sf_slice_tail */
} sf_split;

/** One sample of a batch: sample `index` of the lane at `turn`. */
typedef struct {
    uint64_t index;
    uint64_t position;
    uint32_t turn;
    uint32_t source; /* its source in a mix, and otherwise 0 */
    bool pad;
} sf_pick;

typedef struct {
    sf_weave end;   /* after the global batch, or where the weave stalled */
    uint32_t count; /* the number of picks; 0 only if the rank has no step left in the epoch */
    bool last;      /* the rank has no further step in the epoch */
} sf_step;

/** A rank's run of a sorted global batch: `picked` samples from `first` on, padded to `count`. */
typedef struct {
    uint64_t first;
    uint32_t picked, count;
    bool all_pad; /* the run is empty, and its pad repeats the batch's last sample */
} sf_run;

/** The fewest samples that a global batch needs for this rank to take a step. */
uint64_t sf_split_min_samples(const sf_split *split);
/** The rank's steps in an epoch of `samples` samples. */
uint64_t sf_split_steps(const sf_split *split, uint64_t samples);
/** The rank's run of a global batch of `samples` samples. It is all zero if the rank has no step.
 */
sf_run sf_split_run(const sf_split *split, uint64_t samples);
/** Write the run's pad, if it has one, after its picks. */
void sf_run_pad(const sf_run *run, sf_pick *picks);

/** A lane's number from its turn, or its turn from its number. */
uint32_t sf_lane_reverse(uint32_t value, uint32_t lanes);
/** The share of a lane's samples that goes to this rank in the long run, from 0 to 1. The rank's
 * range of lane numbers is first widened by `margin` lanes at each end. All lanes are assumed to
 * give equal shares of a batch. */
double sf_split_share(const sf_split *split, uint32_t turn, uint32_t lanes, uint32_t margin);

/** Slices the batches of a weave whose lanes end. mixer.h handles the other cases. */
typedef struct {
    sf_split split;
    uint32_t lanes;
    sf_pick *picks;    /* the result of the latest step */
    uint64_t *slots;   /* by turn: where the lane's next sample goes in the sorted batch */
    uint32_t *by_lane; /* turns in the order of their lane numbers */
    uint32_t *alive;   /* scratch space for the turns of the lanes that have not ended */
} sf_slicer;

/** Returns false if memory is short, leaving nothing to close. */
bool sf_slicer_open(sf_slicer *slicer, const sf_split *split, uint32_t lanes);
void sf_slicer_close(sf_slicer *slicer);

/** Slice the global batch that starts at `from` into slicer->picks. The epoch ends when all lanes
 * have. To tell whether the step is the last, it looks a little past the batch. Returns false,
 * with only step->end set, if the weave stalls. */
bool sf_slicer_step(sf_slicer *slicer, const sf_weave *from, const sf_lane_length *lengths,
                    sf_step *step);

#endif
