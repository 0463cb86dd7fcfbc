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
    bool pad;
} sf_pick;

typedef struct {
    sf_weave end;   /* after the global batch, or where the weave stalled */
    uint32_t count; /* picks; 0 only if the rank has no step left in the epoch */
    bool last;      /* the rank has no further step in the epoch */
} sf_step;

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

/** Slice the global batch that starts at `from` into slicer->picks. The epoch ends at position
 * epoch_end, or with the lanes. Returns false, with only step->end set, if the weave stalls. */
bool sf_slicer_step(sf_slicer *slicer, const sf_weave *from, const sf_lane_length *lengths,
                    uint64_t epoch_end, sf_step *step);

#endif
