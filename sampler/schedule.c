#include "sampler/schedule.h"

#include "sampler/arithmetic.h"

#include <stdlib.h>

static uint64_t *sums_of(const sf_schedule *schedule, uint32_t phase)
{
    return schedule->sums + (size_t)phase * (schedule->given.sources + 1);
}

static uint64_t *counts_before(const sf_schedule *schedule, uint32_t phase)
{
    return schedule->before + (size_t)phase * schedule->given.sources;
}

static uint64_t left_share(const uint64_t *sums, uint32_t low, uint32_t high, uint64_t n)
{
    uint64_t total = sums[high] - sums[low];
    return sf_scale(n, sums[low + (high - low) / 2] - sums[low], total / 2, total);
}

/* Deal n positions to the sources [low, high), and add their shares to `counts`. */
static void deal(const uint64_t *sums, uint32_t low, uint32_t high, uint64_t n, uint64_t *counts)
{
    if (n == 0 || high - low == 1) {
        counts[low] += n;
        return;
    }
    uint32_t middle = low + (high - low) / 2;
    uint64_t left = left_share(sums, low, high, n);
    deal(sums, low, middle, left, counts);
    deal(sums, middle, high, n - left, counts);
}

static void count_in_phase(const sf_schedule *schedule, uint32_t phase, uint64_t position,
                           uint64_t *counts)
{
    const sf_weights *given = &schedule->given;
    for (uint32_t source = 0; source < given->sources; source++)
        counts[source] = counts_before(schedule, phase)[source];
    deal(sums_of(schedule, phase), 0, given->sources, position - given->starts[phase], counts);
}

bool sf_schedule_open(sf_schedule *schedule, const sf_weights *weights)
{
    size_t sums = (size_t)weights->phases * (weights->sources + 1);
    *schedule = (sf_schedule){.given = *weights, .sums = calloc(2 * sums, sizeof(uint64_t))};
    if (!schedule->sums)
        return false;
    schedule->before = schedule->sums + sums;
    const uint64_t *weight = weights->weights;
    for (uint32_t phase = 0; phase < weights->phases; phase++) {
        uint64_t *sum = sums_of(schedule, phase);
        for (uint32_t source = 0; source < weights->sources; source++)
            sum[source + 1] = sum[source] + *weight++;
        if (phase > 0)
            count_in_phase(schedule, phase - 1, weights->starts[phase],
                           counts_before(schedule, phase));
    }
    return true;
}

void sf_schedule_close(sf_schedule *schedule)
{
    free(schedule->sums);
    *schedule = (sf_schedule){0};
}

uint32_t sf_schedule_phase(const sf_schedule *schedule, uint64_t position)
{
    return sf_last_up_to(schedule->given.starts, sizeof(uint64_t), schedule->given.phases,
                         position);
}

void sf_schedule_counts(const sf_schedule *schedule, uint64_t position, uint64_t *counts)
{
    count_in_phase(schedule, sf_schedule_phase(schedule, position), position, counts);
}

void sf_schedule_deal(const sf_schedule *schedule, uint32_t phase, uint64_t positions,
                      uint64_t *counts)
{
    deal(sums_of(schedule, phase), 0, schedule->given.sources, positions, counts);
}

uint32_t sf_schedule_dealt_to(const sf_schedule *schedule, uint32_t phase, uint64_t nth)
{
    const uint64_t *sums = sums_of(schedule, phase);
    uint32_t low = 0;
    for (uint32_t high = schedule->given.sources; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        uint64_t left = left_share(sums, low, high, nth);
        bool is_left = left_share(sums, low, high, nth + 1) > left;
        nth = is_left ? left : nth - left;
        *(is_left ? &high : &low) = middle;
    }
    return low;
}

/* The inverse of deal(): the fewest positions that the sources [low, high) must get for `source`
 * to get `count` of them. */
static sf_uint128 positions_for(const uint64_t *sums, uint32_t low, uint32_t high, uint32_t source,
                                uint64_t count)
{
    if (high - low == 1)
        return count;
    uint32_t middle = low + (high - low) / 2;
    bool is_left = source < middle;
    uint32_t from = is_left ? low : middle;
    uint32_t to = is_left ? middle : high;
    uint64_t total = sums[high] - sums[low];
    uint64_t weight = sums[to] - sums[from];
    uint64_t rounding = is_left ? total / 2 : total - 1 - total / 2;
    return (positions_for(sums, from, to, source, count) * total - rounding + weight - 1) / weight;
}

uint64_t sf_schedule_position(const sf_schedule *schedule, uint32_t source, uint64_t nth)
{
    const sf_weights *given = &schedule->given;
    uint32_t phase = sf_last_up_to(schedule->before + source, given->sources * sizeof(uint64_t),
                                   given->phases, nth);
    const uint64_t *sums = sums_of(schedule, phase);
    if (sums[source + 1] == sums[source])
        return SF_NEVER;
    uint64_t count = nth - counts_before(schedule, phase)[source] + 1;
    /* This sample lies beyond every valid position. The test also keeps the products in
     * positions_for() within 128 bits. */
    if ((sf_uint128)count * sums[given->sources] / (sums[source + 1] - sums[source]) >> 63)
        return SF_NEVER;
    return given->starts[phase] + (uint64_t)positions_for(sums, 0, given->sources, source, count) -
           1;
}
