#include "sampler/mixer.h"

#include "sampler/order.h"

#include <stdlib.h>

typedef struct sf_mixed_lane {
    uint32_t fraction; /* its number over its source's lanes, in units of 1 / SF_MAX_LANES */
    uint32_t source, turn, lanes;
} mixed_lane;

static int compare_lanes(const void *left, const void *right)
{
    const mixed_lane *a = left;
    const mixed_lane *b = right;
    return a->fraction != b->fraction ? (int)a->fraction - (int)b->fraction
                                      : (int)a->source - (int)b->source;
}

bool sf_mixer_open(sf_mixer *mixer, const sf_split *split, const sf_schedule *schedule,
                   const uint32_t *lanes)
{
    uint32_t sources = schedule->given.sources;
    *mixer = (sf_mixer){.split = *split, .schedule = schedule, .lane_count = lanes[0]};
    for (uint32_t source = 1; source < sources; source++)
        mixer->lane_count += lanes[source];
    mixer->lanes = calloc(mixer->lane_count, sizeof *mixer->lanes);
    mixer->picks = calloc(split->batch_size, sizeof *mixer->picks);
    mixer->from = calloc(2 * (size_t)sources, sizeof *mixer->from);
    if (!mixer->lanes || !mixer->picks || !mixer->from) {
        sf_mixer_close(mixer);
        return false;
    }
    mixer->to = mixer->from + sources;
    mixed_lane *lane = mixer->lanes;
    for (uint32_t source = 0; source < sources; source++) {
        uint32_t count = lanes[source];
        for (uint32_t number = 0; number < count; number++)
            *lane++ = (mixed_lane){number * (SF_MAX_LANES / count), source,
                                   sf_lane_reverse(number, count), count};
    }
    qsort(mixer->lanes, mixer->lane_count, sizeof *mixer->lanes, compare_lanes);
    return true;
}

void sf_mixer_close(sf_mixer *mixer)
{
    free(mixer->lanes);
    free(mixer->picks);
    free(mixer->from);
    *mixer = (sf_mixer){0};
}

/* sf_even_taken() without its division, which would be most of the cost of a small batch. */
static uint64_t taken(const mixed_lane *lane, uint64_t count)
{
    return (count + lane->lanes - 1 - lane->turn) >> __builtin_ctz(lane->lanes);
}

static void pick_run(sf_mixer *mixer, const sf_run *run)
{
    uint64_t to_pass = run->first;
    uint32_t picked = 0;
    for (const mixed_lane *lane = mixer->lanes; picked < run->picked; lane++) {
        uint64_t index = taken(lane, mixer->from[lane->source]);
        uint64_t end = taken(lane, mixer->to[lane->source]);
        uint64_t passed = to_pass < end - index ? to_pass : end - index;
        to_pass -= passed;
        for (index += passed; index < end && picked < run->picked; index++) {
            uint64_t nth = index * lane->lanes + lane->turn;
            mixer->picks[picked++] = (sf_pick){
                .index = index,
                .position = sf_schedule_position(mixer->schedule, lane->source, nth),
                .turn = lane->turn,
                .source = lane->source,
            };
        }
    }
}

void sf_mixer_step(sf_mixer *mixer, uint64_t position, uint64_t epoch_end, sf_step *step)
{
    const sf_split *split = &mixer->split;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    position = position < epoch_end ? position : epoch_end;
    uint64_t end = epoch_end - position < global ? epoch_end : position + global;
    sf_run run = sf_split_run(split, end - position);
    *step = (sf_step){
        .end.position = end, .count = run.count, .last = epoch_end - end < sf_split_least(split)};
    sf_schedule_counts(mixer->schedule, position, mixer->from);
    sf_schedule_counts(mixer->schedule, end, mixer->to);
    pick_run(mixer, &run);
    sf_run_pad(&run, mixer->picks);
}
