#include "sampler/mixer.h"

#include <stdlib.h>
#include <string.h>

/* Sample `nth` of a source. */
typedef struct sf_source_sample {
    uint64_t nth;
    uint32_t source;
} source_sample;

bool sf_mixer_open(sf_mixer *mixer, const sf_split *split, const sf_schedule *schedule,
                   const uint32_t *lanes)
{
    size_t sources = schedule->given.sources;
    *mixer = (sf_mixer){
        .split = *split,
        .schedule = schedule,
        .lanes = calloc(sources, sizeof *mixer->lanes),
        .heads = calloc(sources, sizeof *mixer->heads),
        .picks = calloc(split->batch_size, sizeof *mixer->picks),
        .from = calloc(2 * sources, sizeof *mixer->from),
    };
    if (!mixer->lanes || !mixer->heads || !mixer->picks || !mixer->from) {
        sf_mixer_close(mixer);
        return false;
    }
    mixer->to = mixer->from + sources;
    memcpy(mixer->lanes, lanes, sources * sizeof *lanes);
    return true;
}

void sf_mixer_close(sf_mixer *mixer)
{
    free(mixer->lanes);
    free(mixer->heads);
    free(mixer->picks);
    free(mixer->from);
    *mixer = (sf_mixer){0};
}

static int compare_samples(const void *left, const void *right)
{
    const source_sample *a = left;
    const source_sample *b = right;
    uint64_t differing = a->nth ^ b->nth;
    if (!differing)
        return (int)a->source - (int)b->source;
    return a->nth & differing & -differing ? 1 : -1;
}

/* A walk through the sorted batch, which picks one rank's run. */
typedef struct {
    sf_mixer *mixer;
    uint64_t to_skip; /* samples that are still to come before the run */
    uint32_t picked, wanted;
} run_picker;

static void skip_or_pick(run_picker *run, source_sample sample)
{
    if (run->to_skip > 0) {
        run->to_skip--;
    } else if (run->picked < run->wanted) {
        uint32_t lanes = run->mixer->lanes[sample.source];
        run->mixer->picks[run->picked++] = (sf_pick){
            .index = sample.nth / lanes,
            .position = sf_schedule_position(run->mixer->schedule, sample.source, sample.nth),
            .turn = (uint32_t)(sample.nth % lanes),
            .source = sample.source,
        };
    }
}

/* How many numbers below `count` have the value `low` in their lowest `bits` bits. */
static uint64_t count_ending_in(uint64_t count, uint64_t low, unsigned bits)
{
    return (count + (UINT64_C(1) << bits) - 1 - low) >> bits;
}

/* Go through the batch's samples whose `nth` has the value `low` in its lowest `bits` bits, in
 * sorted order. This is a radix sort that counts the samples of a bucket instead of listing them,
 * so a bucket that lies before the rank's run is skipped in one step. */
static void pick_ending_in(run_picker *run, uint64_t low, unsigned bits)
{
    sf_mixer *mixer = run->mixer;
    uint32_t sources = mixer->schedule->given.sources;
    uint64_t total = 0;
    uint32_t head_count = 0;
    for (uint32_t source = 0; source < sources; source++) {
        uint64_t before = count_ending_in(mixer->from[source], low, bits);
        uint64_t own = count_ending_in(mixer->to[source], low, bits) - before;
        total += own;
        if (own > 0)
            mixer->heads[head_count++] = (source_sample){before << bits | low, source};
    }
    if (total <= run->to_skip) {
        run->to_skip -= total;
    } else if (total == head_count) { /* at most one sample of each source */
        qsort(mixer->heads, head_count, sizeof *mixer->heads, compare_samples);
        for (uint32_t i = 0; i < head_count; i++)
            skip_or_pick(run, mixer->heads[i]);
    } else if (sources == 1 && UINT64_C(1) << bits == *mixer->lanes) { /* one whole lane */
        uint64_t skipped = run->to_skip;
        run->to_skip = 0;
        for (uint64_t i = skipped; i < total && run->picked < run->wanted; i++)
            skip_or_pick(run, (source_sample){mixer->heads->nth + (i << bits), 0});
    } else {
        pick_ending_in(run, low, bits + 1);
        if (run->picked < run->wanted)
            pick_ending_in(run, low | UINT64_C(1) << bits, bits + 1);
    }
}

void sf_mixer_step(sf_mixer *mixer, uint64_t position, uint64_t epoch_end, sf_step *step)
{
    const sf_split *split = &mixer->split;
    uint64_t global = (uint64_t)split->batch_size * split->world_size;
    position = position < epoch_end ? position : epoch_end;
    uint64_t end = epoch_end - position < global ? epoch_end : position + global;
    sf_run run = sf_split_run(split, end - position);
    *step = (sf_step){.end.position = end,
                      .count = run.count,
                      .last = epoch_end - end < sf_split_min_samples(split)};
    sf_schedule_counts(mixer->schedule, position, mixer->from);
    sf_schedule_counts(mixer->schedule, end, mixer->to);
    if (run.picked > 0)
        pick_ending_in(&(run_picker){mixer, run.first, 0, run.picked}, 0, 0);
    sf_run_pad(&run, mixer->picks);
}
