/* Says which lane gives each packed sequence, and which rank takes it. docs/tokens.md is the
 * specification.
 *
 * Each sequence has a *point* between 0 and 1. A source's lanes lie side by side on that range, as
 * wide as their weights, and a global batch is cut into the ranks' runs by its points. The points
 * are the positions with their bits reversed, so any stretch of positions covers the range evenly:
 *
 *     position    0     4     2     6     1     5     3     7
 *     point       0    1/8   2/8   3/8   4/8   5/8   6/8   7/8
 *     lanes     |  0  |     1     |     2     |        3        |
 *     ranks     |        rank 0         |         rank 1        |
 *
 * In a mix that must hold for each source. So the positions are first dealt to SF_TRACKS tracks,
 * which give the point's upper bits, and each track goes through the sources by itself. */
#ifndef SF_SAMPLER_TOKENS_WEAVE_H
#define SF_SAMPLER_TOKENS_WEAVE_H

#include "sampler/schedule.h"
#include "sampler/slice.h"

#define SF_TRACKS 1024

/** A sequence of the rank's batch. */
typedef struct {
    uint32_t lane; /* numbered on through the sources, and within each by lane number */
    uint32_t row;
    uint64_t index; /* among the lane's sequences */
} sf_sequence_pick;

typedef struct {
    sf_split split;
    const sf_schedule *schedule;
    uint64_t position; /* of the next global batch, from the start of epoch 0 */

    sf_sequence_pick *picks; /* of the latest step, in the order of their positions */
    uint32_t pick_count;

    uint32_t *first_lanes; /* of each source, and then the total */
    uint64_t *lane_points; /* where each lane begins, in units of 2^-32 */
    uint64_t *given;       /* by lane: its sequences before `position` */
    uint64_t *visits;      /* by source and track: the same */
    struct sf_woven *batch;
} sf_token_weave;

/** Source i has lanes[i] lanes, whose `weights` follow each other by lane number. `schedule` must
 * outlive the weave. Returns false if memory is short; close it in either case. */
bool sf_token_weave_open(sf_token_weave *weave, const sf_split *split, const sf_schedule *schedule,
                         const uint32_t *lanes, const uint64_t *weights);
void sf_token_weave_close(sf_token_weave *weave);

void sf_token_weave_seek(sf_token_weave *weave, uint64_t position);
/** Move past a global batch of `sequences`, and set the picks. Returns the rows of the rank's
 * batch, of which those without a pick are pads. */
uint32_t sf_token_weave_step(sf_token_weave *weave, uint64_t sequences);

#endif
