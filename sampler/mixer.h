/* The mixer slices global batches where no lane ends before the epoch does: with an epoch_size, in
 * a mix, or with pieces of one sample. Sample n of a source is then always sample n / lanes of the
 * lane at turn n % lanes, so a rank needs to know nothing about the lanes that it does not use.
 *
 * A global batch is sorted by each sample's n, read from the lowest bit up, and then by source.
 * Take a batch with samples 0 to 5 of source A and 0 to 1 of source B, for two ranks:
 *
 *     sample       A0   B0   A4   A2  |  A1   B1   A5   A3
 *     n reversed  000  000  001  010  | 100  100  101  110
 *                        rank 0       |       rank 1
 *
 * The low bits of n are the lane's turn, so a rank stays with the same few lanes. The higher bits
 * spread a source over all ranks even if it has few lanes. With only one source they are ignored,
 * and a lane's samples keep their order, as in slice.h. */
#ifndef SF_SAMPLER_MIXER_H
#define SF_SAMPLER_MIXER_H

#include "sampler/schedule.h"
#include "sampler/slice.h"

typedef struct {
    sf_split split;
    const sf_schedule *schedule;
    uint32_t *lanes;                /* by source */
    struct sf_source_sample *heads; /* scratch space for one sample of each source */

    /* The results of the latest step. */
    sf_pick *picks;
    uint64_t *from, *to; /* how many samples each source has given before it, and after it */
} sf_mixer;

/** `lanes` has each source's number of lanes, and is copied. `schedule` must outlive the mixer.
 * Returns false if memory is short, leaving nothing to close. */
bool sf_mixer_open(sf_mixer *mixer, const sf_split *split, const sf_schedule *schedule,
                   const uint32_t *lanes);
void sf_mixer_close(sf_mixer *mixer);

/** Slice the global batch that starts at `position` into mixer->picks. It is cut short at
 * `epoch_end`. Of step->end, only the position is set. */
void sf_mixer_step(sf_mixer *mixer, uint64_t position, uint64_t epoch_end, sf_step *step);

#endif
