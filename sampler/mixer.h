/* Slices global batches where no lane ends before the epoch does: with an epoch_size, in a mix,
 * or with pieces of one sample. That takes arithmetic alone, so a rank needs to know nothing of
 * the lanes that it does not use. */
#ifndef SF_SAMPLER_MIXER_H
#define SF_SAMPLER_MIXER_H

#include "sampler/schedule.h"
#include "sampler/slice.h"

typedef struct {
    sf_split split;
    const sf_schedule *schedule;
    uint32_t *lanes;             /* by source */
    struct sf_mixed *contenders; /* room for one sample of each source */

    /* Of the latest step. */
    sf_pick *picks;
    uint64_t *from, *to; /* each source's count before and after it */
} sf_mixer;

/** `lanes` has each source's number of lanes. Returns false if memory is short, leaving nothing to
 * close. */
bool sf_mixer_open(sf_mixer *mixer, const sf_split *split, const sf_schedule *schedule,
                   const uint32_t *lanes);
void sf_mixer_close(sf_mixer *mixer);

/** Slice the global batch that starts at `position`. Of step->end only the position is set. */
void sf_mixer_step(sf_mixer *mixer, uint64_t position, uint64_t epoch_end, sf_step *step);

/** The place in the weave of a source after `count` samples. */
static inline sf_weave sf_even_weave(uint64_t count, uint32_t lanes)
{
    return (sf_weave){count, count / lanes, (uint32_t)(count % lanes)};
}

/** How many samples the lane at `turn` has given before such a place. */
static inline uint64_t sf_even_taken(sf_weave weave, uint32_t turn)
{
    return weave.round + (turn < weave.turn);
}

#endif
