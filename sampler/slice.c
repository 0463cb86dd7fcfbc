#include "sampler/slice.h"

#include <stdlib.h>

static uint32_t reverse_bits(uint32_t value, uint32_t lanes)
{
    uint32_t reversed = 0;
    for (uint32_t bit = 1; bit < lanes; bit *= 2)
        reversed = reversed * 2 + ((value & bit) != 0);
    return reversed;
}

bool sf_slicer_open(sf_slicer *slicer, const sf_split *split, uint32_t lanes)
{
    *slicer = (sf_slicer){
        .split = *split,
        .lanes = lanes,
        .picks = calloc(split->batch_size, sizeof *slicer->picks),
        .slots = calloc(lanes, sizeof *slicer->slots),
        .by_lane = calloc(lanes, sizeof *slicer->by_lane),
        .alive = calloc(lanes, sizeof *slicer->alive),
    };
    if (!slicer->picks || !slicer->slots || !slicer->by_lane || !slicer->alive) {
        sf_slicer_close(slicer);
        return false;
    }
    for (uint32_t lane = 0; lane < lanes; lane++)
        slicer->by_lane[lane] = reverse_bits(lane, lanes);
    return true;
}

void sf_slicer_close(sf_slicer *slicer)
{
    free(slicer->picks);
    free(slicer->slots);
    free(slicer->by_lane);
    free(slicer->alive);
    *slicer = (sf_slicer){0};
}

/* Pick elements [first, first + count) of the batch [from, to) sorted by (lane, position). */
static void pick_run(sf_slicer *slicer, const sf_weave *from, const sf_weave *to,
                     const sf_lane_length *lengths, uint64_t first, uint64_t count)
{
    uint64_t slot = 0;
    for (uint32_t lane = 0; lane < slicer->lanes; lane++) {
        uint32_t turn = slicer->by_lane[lane];
        slicer->slots[turn] = slot;
        slot += sf_weave_taken(to, lengths, turn) - sf_weave_taken(from, lengths, turn);
    }

    uint32_t alive = slicer->lanes;
    for (uint32_t turn = 0; turn < alive; turn++)
        slicer->alive[turn] = turn;
    uint64_t position = from->position;
    for (uint64_t round = from->round; position < to->position; round++) {
        uint32_t kept = 0;
        for (uint32_t i = 0; i < alive && position < to->position; i++) {
            uint32_t turn = slicer->alive[i];
            if (lengths[turn].samples > round || !lengths[turn].final)
                slicer->alive[kept++] = turn;
            if (lengths[turn].samples <= round || (round == from->round && turn < from->turn))
                continue;
            uint64_t at = slicer->slots[turn]++ - first;
            if (at < count)
                slicer->picks[at] = (sf_pick){.index = round, .position = position, .turn = turn};
            position++;
        }
        alive = kept;
    }
}

/* The fewest samples that make a step for this rank. */
static uint64_t least_for_a_step(const sf_split *split)
{
    if (split->tail == SF_SLICE_DROP)
        return (uint64_t)split->batch_size * split->world_size;
    return split->tail == SF_SLICE_EXACT ? (uint64_t)split->rank + 1 : 1;
}

static bool advance_within_epoch(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                                 uint64_t samples, uint64_t epoch_end)
{
    uint64_t left = epoch_end - weave->position;
    uint64_t position = weave->position + (samples < left ? samples : left);
    return sf_weave_advance(weave, lengths, lanes, position) != SF_WEAVE_STALLED;
}

bool sf_slicer_step(sf_slicer *slicer, const sf_weave *from, const sf_lane_length *lengths,
                    uint64_t epoch_end, sf_step *step)
{
    const sf_split *split = &slicer->split;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    uint64_t least = least_for_a_step(split);

    *step = (sf_step){.end = *from};
    if (!advance_within_epoch(&step->end, lengths, slicer->lanes, global, epoch_end))
        return false;
    sf_weave beyond = step->end;
    if (!advance_within_epoch(&beyond, lengths, slicer->lanes, least, epoch_end)) {
        step->end = beyond;
        return false;
    }
    step->last = beyond.position - step->end.position < least;

    uint64_t samples = step->end.position - from->position;
    if (samples < least)
        return true;
    uint64_t share = samples / split->world_size;
    uint64_t longer_runs = samples % split->world_size;
    bool longer = split->rank < longer_runs;
    uint64_t first = share * split->rank + (longer ? split->rank : longer_runs);
    step->count = (uint32_t)(share + longer);

    if (step->count > 0)
        pick_run(slicer, from, &step->end, lengths, first, step->count);
    else
        pick_run(slicer, from, &step->end, lengths, samples - 1, 1);
    if (split->tail == SF_SLICE_PAD && longer_runs > 0 && !longer) {
        slicer->picks[step->count] = slicer->picks[0];
        slicer->picks[step->count++].pad = true;
    }
    return true;
}
