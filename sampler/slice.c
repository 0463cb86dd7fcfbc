#include "sampler/slice.h"

#include <stdlib.h>

uint32_t sf_lane_reverse(uint32_t value, uint32_t lanes)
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
        slicer->by_lane[lane] = sf_lane_reverse(lane, lanes);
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

/* Pick slots [first, first + count) of the sorted batch that lies between `from` and `to`. This is
 * a counting sort: find the first slot of each lane, and then replay the weave. */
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

uint64_t sf_split_min_samples(const sf_split *split)
{
    if (split->tail == SF_SLICE_DROP)
        return (uint64_t)split->batch_size * split->world_size;
    return split->tail == SF_SLICE_EXACT ? (uint64_t)split->rank + 1 : 1;
}

uint64_t sf_split_steps(const sf_split *split, uint64_t samples)
{
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    return samples / global + (samples % global >= sf_split_min_samples(split));
}

sf_run sf_split_run(const sf_split *split, uint64_t samples)
{
    if (samples < sf_split_min_samples(split))
        return (sf_run){0};
    uint32_t share = (uint32_t)(samples / split->world_size);
    uint64_t longer_runs = samples % split->world_size;
    bool longer = split->rank < longer_runs;
    if (share + longer == 0)
        return (sf_run){.first = samples - 1, .picked = 1, .count = 1, .all_pad = true};
    return (sf_run){
        .first = (uint64_t)share * split->rank + (longer ? split->rank : longer_runs),
        .picked = share + longer,
        .count = share + (longer || (split->tail == SF_SLICE_PAD && longer_runs > 0)),
    };
}

void sf_run_pad(const sf_run *run, sf_pick *picks)
{
    if (run->count > run->picked || run->all_pad) {
        picks[run->count - 1] = picks[0];
        picks[run->count - 1].pad = true;
    }
}

double sf_split_share(const sf_split *split, uint32_t turn, uint32_t lanes, uint32_t margin)
{
    double lane = sf_lane_reverse(turn, lanes);
    double from = (double)split->rank * lanes / split->world_size - margin;
    double to = ((double)split->rank + 1) * lanes / split->world_size + margin;
    double overlap = (to < lane + 1 ? to : lane + 1) - (from > lane ? from : lane);
    return overlap > 0 ? overlap : 0;
}

static bool advance(sf_weave *weave, const sf_lane_length *lengths, uint32_t lanes,
                    uint64_t samples)
{
    return sf_weave_advance(weave, lengths, lanes, weave->position + samples) != SF_WEAVE_STALLED;
}

bool sf_slicer_step(sf_slicer *slicer, const sf_weave *from, const sf_lane_length *lengths,
                    sf_step *step)
{
    const sf_split *split = &slicer->split;
    uint64_t min_samples = sf_split_min_samples(split);
    *step = (sf_step){.end = *from};
    if (!advance(&step->end, lengths, slicer->lanes,
                 (uint64_t)split->batch_size * split->world_size))
        return false;
    sf_weave beyond = step->end;
    if (!advance(&beyond, lengths, slicer->lanes, min_samples)) {
        step->end = beyond;
        return false;
    }
    step->last = beyond.position - step->end.position < min_samples;

    sf_run run = sf_split_run(split, step->end.position - from->position);
    step->count = run.count;
    if (run.count > 0)
        pick_run(slicer, from, &step->end, lengths, run.first, run.picked);
    sf_run_pad(&run, slicer->picks);
    return true;
}
