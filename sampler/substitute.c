#include "sampler/substitute.h"

#include <stdlib.h>

enum {
    MIN_STEPS = 32 /* so many steps are searched in each direction, even with large batches */
};

static uint64_t global_batch(const sf_split *split)
{
    return (uint64_t)split->batch_size * split->world_size;
}

bool sf_substitution_open(sf_substitution *search, const sf_split *split, uint64_t position,
                          uint64_t samples, bool has_buckets)
{
    uint64_t global = global_batch(split);
    uint64_t max_width = (uint64_t)split->batch_size + SF_MAX_CANDIDATES;
    uint32_t steps = (uint32_t)(SF_MAX_CANDIDATES / global);
    steps = has_buckets ? 0 : steps > MIN_STEPS ? steps : MIN_STEPS;
    *search = (sf_substitution){
        .split = *split,
        .samples = samples,
        .later_steps = samples == global ? steps : 0,
        .earlier_steps = position / global < steps ? (uint32_t)(position / global) : steps,
        .gaps = calloc(split->batch_size, sizeof *search->gaps),
        .width = (uint32_t)(global < max_width ? global : max_width),
        .max_steps = steps,
    };
    search->bad = calloc((2 * (size_t)steps + 1) * search->width / 8 + 1, 1);
    if (search->gaps && search->bad)
        return true;
    sf_substitution_close(search);
    return false;
}

void sf_substitution_close(sf_substitution *search)
{
    free(search->gaps);
    free(search->bad);
    *search = (sf_substitution){0};
}

/* A pad that evens out a last batch has the slot of the sample that it repeats. */
static uint64_t slot_of(const sf_substitution *search, uint32_t row)
{
    sf_run run = sf_split_run(&search->split, search->samples);
    return run.first + (row < run.picked ? row : 0);
}

static size_t bit_of(const sf_substitution *search, int32_t step, uint64_t slot)
{
    uint64_t samples = step ? global_batch(&search->split) : search->samples;
    uint64_t column = (slot + samples - slot_of(search, 0)) % samples;
    return (size_t)((int32_t)search->max_steps + step) * search->width + column;
}

static void note_bad(sf_substitution *search, size_t bit)
{
    search->bad[bit / 8] |= (uint8_t)(1U << bit % 8);
}

void sf_substitution_add(sf_substitution *search, uint32_t gap)
{
    search->gaps[search->count++] = gap;
    note_bad(search, bit_of(search, 0, slot_of(search, gap)));
}

static int32_t nth_step(const sf_substitution *search, uint64_t nth)
{
    int32_t later_steps = (int32_t)search->later_steps;
    return (int32_t)nth < later_steps ? (int32_t)nth + 1 : later_steps - (int32_t)nth - 1;
}

/* The inverse of sf_split_run(): find the rank and the row that hold a slot. */
static void find_slot(uint64_t slot, uint64_t samples, uint32_t world_size, sf_candidate *out)
{
    uint64_t share = samples / world_size;
    uint64_t longer_runs = samples % world_size;
    uint64_t in_longer_runs = longer_runs * (share + 1);
    bool is_longer = slot < in_longer_runs || share == 0;
    uint64_t rest = is_longer ? slot : slot - in_longer_runs;
    out->rank = (uint32_t)((is_longer ? 0 : longer_runs) + rest / (share + is_longer));
    out->row = (uint32_t)(rest % (share + is_longer));
}

/* Find the next gap's candidate in this round, and its bit in `bad`. Returns false if it has none.
 */
static bool find_candidate(const sf_substitution *search, sf_candidate *out, size_t *bit)
{
    uint64_t steps = (uint64_t)search->later_steps + search->earlier_steps;
    uint64_t samples = global_batch(&search->split);
    uint64_t others = samples - 1;
    uint64_t nth = search->tried;
    uint64_t slots_further = 0;
    *out = (sf_candidate){.gap = search->gaps[search->next]};
    if (nth < steps) {
        out->step = nth_step(search, nth);
    } else if (nth - steps < steps * others) {
        /* The steps now come in reverse. Other gaps seldom get as far as the last ones in their own
         * slots, so a sample from there is least likely to be taken twice. */
        out->step = nth_step(search, steps - 1 - (nth - steps) / others);
        slots_further = (nth - steps) % others + 1;
    } else {
        slots_further = nth - steps * samples + 1;
        samples = search->samples;
    }
    if (nth == SF_MAX_CANDIDATES || slots_further == samples)
        return false;
    uint64_t slot = (slot_of(search, out->gap) + slots_further) % samples;
    find_slot(slot, samples, search->split.world_size, out);
    *bit = bit_of(search, out->step, slot);
    return true;
}

static void go_to_next_gap(sf_substitution *search, bool stays_open)
{
    if (stays_open)
        search->gaps[search->kept++] = search->gaps[search->next];
    if (++search->next < search->count)
        return;
    search->count = search->kept;
    search->kept = search->next = 0;
    search->tried++;
}

bool sf_substitution_candidate(sf_substitution *search, sf_candidate *out)
{
    for (size_t bit; find_candidate(search, out, &bit); go_to_next_gap(search, true)) {
        if (!(search->bad[bit / 8] >> bit % 8 & 1))
            return true;
    }
    return false;
}

void sf_substitution_settle(sf_substitution *search, sf_candidate_verdict verdict)
{
    if (verdict == SF_CANDIDATE_ABSENT) {
        /* Only a round's first gap can be the one to find a later step absent, so the round can
         * start again with fewer steps. */
        if (search->tried < search->later_steps)
            search->later_steps = search->tried;
        else
            go_to_next_gap(search, true);
        return;
    }
    sf_candidate candidate;
    size_t bit;
    if (verdict == SF_CANDIDATE_BAD && find_candidate(search, &candidate, &bit))
        note_bad(search, bit);
    go_to_next_gap(search, verdict == SF_CANDIDATE_BAD);
}
