/* One rank's part of the next global batch, and what becomes of an epoch's tail. */
#ifndef SF_SAMPLER_SLICE_H
#define SF_SAMPLER_SLICE_H

#include "sampler/weave.h"

typedef enum {
    SF_SLICE_PAD,
    SF_SLICE_DROP,
    SF_SLICE_EXACT,
} sf_slice_tail;

typedef struct {
    uint32_t batch_size;
    uint32_t rank;
    uint32_t world_size;
    uint32_t tail; /* an sf_slice_tail */
} sf_split;

/** Sample `index` of the lane at `turn`. */
typedef struct {
    uint64_t index;
    uint64_t position;
    uint32_t turn;
    uint32_t source; /* of a mix */
    bool pad;
} sf_pick;

typedef struct {
    sf_weave end;   /* after the global batch, or where the weave stalled */
    uint32_t count; /* picks; 0 only if the rank has no step left in the epoch */
    bool last;      /* the rank has no further step in the epoch */
} sf_step;

/** A rank's run of a sorted global batch: `picked` samples from `first` on, padded to `count`. */
typedef struct {
    uint64_t first;
    uint32_t picked, count;
    bool all_pad; /* the run is empty, and its pad repeats the batch's last sample */
} sf_run;

/** The fewest samples that make a step for this rank. */
uint64_t sf_split_least(const sf_split *split);
/** The rank's steps in an epoch of `samples` samples. */
uint64_t sf_split_steps(const sf_split *split, uint64_t samples);
/** Cut a global batch of so many samples. */
sf_run sf_split_run(const sf_split *split, uint64_t samples);
/** Add the run's pad, if it has one, to its picks. */
void sf_run_pad(const sf_run *run, sf_pick *picks);

/** A lane's number from its turn, or its turn from its number. */
uint32_t sf_lane_reverse(uint32_t value, uint32_t lanes);
/** How much of a lane goes to this rank in the long run, from 0 to 1, if the rank's stretch of
 * lane numbers is `margin` lanes longer at each end. */
double sf_split_share(const sf_split *split, uint32_t turn, uint32_t lanes, uint32_t margin);

typedef struct {
    sf_split split;
    uint32_t lanes;
    sf_pick *picks;    /* of the latest step */
    uint64_t *slots;   /* by turn: where the lane's next sample goes in the sorted batch */
    uint32_t *by_lane; /* turns in the order of their lane numbers */
    uint32_t *alive;
} sf_slicer;

/** Returns false if memory is short, leaving nothing to close. */
bool sf_slicer_open(sf_slicer *slicer, const sf_split *split, uint32_t lanes);
void sf_slicer_close(sf_slicer *slicer);

/** Slice the global batch that starts at `from` into slicer->picks. The epoch ends with the
 * lanes. Returns false, with only step->end set, if the weave stalls. */
bool sf_slicer_step(sf_slicer *slicer, const sf_weave *from, const sf_lane_length *lengths,
                    sf_step *step);

#endif
