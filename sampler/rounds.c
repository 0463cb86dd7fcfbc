#include "sampler/rounds.h"

#include "sampler/arithmetic.h"
#include "sampler/permutation.h"

#include <stdlib.h>
#include <string.h>

/* A window far larger than usual would otherwise last for very many empty rounds. */
#define MAX_DURATION (UINT64_C(1) << 22)

uint64_t sf_lane_start_tick(const sf_order *order, uint32_t turn)
{
    return turn / sf_order_group_lanes(order) * SF_ROUND_TICKS;
}

uint64_t sf_window_duration(const sf_order *order, uint32_t shard, uint64_t sample_bytes)
{
    uint64_t usual = order->window_rounds * SF_ROUND_TICKS;
    if (order->settings.mode == SF_ORDER_PIECES)
        return usual;
    uint64_t usual_bytes = sf_order_shard_rate(order, shard);
    return sf_smaller(sf_scale(sample_bytes, usual, usual_bytes - 1, usual_bytes), MAX_DURATION);
}

uint64_t sf_window_given(uint64_t key, uint64_t count, sf_lifetime lifetime, uint64_t tick)
{
    if (tick <= lifetime.start)
        return 0;
    if (tick - lifetime.start >= lifetime.duration)
        return count;
    return (count * (tick - lifetime.start) + key % lifetime.duration) / lifetime.duration;
}

static size_t words_of(uint32_t lanes)
{
    return lanes + sf_shares_words(lanes);
}

/* The block ends with `extra_bytes`. */
static sf_round *new_round(uint32_t lanes, uint64_t pass, uint64_t number, uint64_t start,
                           size_t extra_bytes)
{
    sf_round *round = malloc(sizeof *round + words_of(lanes) * sizeof(uint64_t) + extra_bytes);
    if (!round)
        return NULL;
    uint64_t *words = (void *)(round + 1);
    *round = (sf_round){.pass = pass,
                        .number = number,
                        .start = start,
                        .origin = start,
                        .firsts = words,
                        .shares = sf_shares_in(words + lanes, lanes)};
    return round;
}

sf_round *sf_round_new(const sf_order *order, uint64_t pass, uint64_t number, uint64_t start)
{
    return new_round(order->lanes, pass, number, start, 0);
}

void sf_round_set_lane(sf_round *round, uint32_t turn, uint64_t first, uint64_t end)
{
    uint32_t lane = sf_lane_reverse(turn, round->shares.leaves);
    round->firsts[lane] = first;
    sf_shares_weights(&round->shares)[lane] = end - first;
}

void sf_round_seal(sf_round *round, const sf_order *order)
{
    uint64_t key = sf_key_of(SF_KEY_ROUND, order->settings.seed, round->pass);
    sf_shares_seal(&round->shares, sf_key_fold(key, round->number));
    round->count = sf_shares_total(&round->shares);
}

sf_round *sf_round_admit(const sf_round *offer, const sf_order *order, const uint16_t *bands,
                         uint32_t admitted_bands, const uint64_t *passed, uint64_t start)
{
    uint32_t lanes = order->lanes;
    sf_round *round =
        new_round(lanes, offer->pass, offer->number, start, offer->count * sizeof(uint32_t));
    if (!round)
        return NULL;
    uint32_t *admitted = (void *)(round->firsts + words_of(lanes));
    round->origin = offer->start;
    round->admitted = admitted;
    for (uint32_t lane = 0; lane < lanes; lane++) {
        uint64_t offered = sf_shares_weights(&offer->shares)[lane];
        uint64_t count = 0;
        for (uint64_t i = passed[lane]; i < offered; i++) {
            if (bands[i] <= admitted_bands)
                admitted[count++] = (uint32_t)i;
        }
        round->firsts[lane] = offer->firsts[lane];
        sf_shares_weights(&round->shares)[lane] = count;
        admitted += count;
        bands += offered;
    }
    sf_round_seal(round, order);
    return round;
}

/* The index in its lane of the sample that the lane with this number gives `nth` in the round. */
static uint64_t index_of(const sf_round *round, uint32_t lane, uint64_t nth)
{
    return round->firsts[lane] +
           (round->admitted ? round->admitted[sf_shares_before(&round->shares, lane) + nth] : nth);
}

bool sf_round_cut(sf_round *round, uint64_t end, uint64_t *passed)
{
    sf_leaf_share *given = calloc(round->shares.leaves, sizeof *given);
    if (!given)
        return false;
    round->count = end - round->start;
    for (uint32_t i = sf_shares_list(&round->shares, 0, round->count, given); i-- > 0;) {
        uint32_t lane = given[i].leaf;
        passed[lane] = index_of(round, lane, given[i].count - 1) + 1 - round->firsts[lane];
    }
    free(given);
    return true;
}

double sf_round_rank_share(const sf_round *round, const sf_split *split, uint32_t turn)
{
    uint32_t lane = sf_lane_reverse(turn, round->shares.leaves);
    double first = (double)sf_shares_before(&round->shares, lane);
    double end = first + (double)sf_shares_weights(&round->shares)[lane];
    double per_rank = (double)sf_shares_total(&round->shares) / split->world_size;
    double from = per_rank * split->rank;
    double overlap =
        (from + per_rank < end ? from + per_rank : end) - (from > first ? from : first);
    return overlap > 0 ? overlap : 0;
}

bool sf_round_slicer_open(sf_round_slicer *slicer, const sf_split *split,
                          const sf_schedule *schedule, uint64_t seed, uint32_t max_lanes)
{
    size_t sources = schedule->given.sources;
    uint32_t leaves = 1;
    while (leaves < sources)
        leaves *= 2;
    *slicer = (sf_round_slicer){
        .split = *split,
        .schedule = schedule,
        .seed = seed,
        .sources = calloc(sources, sizeof *slicer->sources),
        .from = calloc(2 * sources + max_lanes + sf_shares_words(leaves), sizeof *slicer->from),
        .picks = calloc(split->batch_size, sizeof *slicer->picks),
        .source_shares = calloc((size_t)leaves + max_lanes, sizeof *slicer->source_shares),
    };
    if (!slicer->sources || !slicer->from || !slicer->picks || !slicer->source_shares) {
        sf_round_slicer_close(slicer);
        return false;
    }
    slicer->to = slicer->from + sources;
    slicer->lane_slots = slicer->to + sources;
    slicer->slots = sf_shares_in(slicer->lane_slots + max_lanes, leaves);
    slicer->lane_shares = slicer->source_shares + leaves;
    return true;
}

void sf_round_slicer_close(sf_round_slicer *slicer)
{
    free(slicer->sources);
    free(slicer->from);
    free(slicer->picks);
    free(slicer->source_shares);
    *slicer = (sf_round_slicer){0};
}

/* The part of a rank's run that comes from one source. */
typedef struct {
    sf_round_slicer *slicer;
    uint64_t first_slot; /* of the run */
    uint32_t source;
    uint64_t first, end; /* among the source's sorted samples of the batch */
} source_run;

/* The source's sample `nth` is at `sorted` among its samples of the batch. */
static void pick(const source_run *run, uint64_t sorted, uint64_t nth, uint32_t turn,
                 uint64_t index)
{
    sf_round_slicer *slicer = run->slicer;
    bool is_mix = slicer->schedule->given.sources > 1;
    slicer->picks[sf_shares_position(&slicer->slots, run->source, sorted) - run->first_slot] =
        (sf_pick){.index = index,
                  .position =
                      is_mix ? sf_schedule_position(slicer->schedule, run->source, nth) : nth,
                  .turn = turn,
                  .source = run->source};
}

static void pick_single_samples(const source_run *run)
{
    uint32_t lanes = run->slicer->sources[run->source].lanes;
    for (uint64_t sorted = run->first; sorted < run->end; sorted++) {
        uint64_t nth = run->slicer->from[run->source] + sorted;
        pick(run, sorted, nth, (uint32_t)(nth % lanes), nth / lanes);
    }
}

/* List what each lane gives to the batch in this round, into slicer->lane_shares. */
static uint32_t list_lanes(const source_run *run, const sf_round *round)
{
    sf_round_slicer *slicer = run->slicer;
    uint64_t from = sf_larger(slicer->from[run->source], round->start);
    uint64_t to = sf_smaller(slicer->to[run->source], sf_round_end(round));
    return sf_shares_list(&round->shares, from - round->start, to - round->start,
                          slicer->lane_shares);
}

/* A lane's samples in this round begin at `sorted`. Pick those that lie in the run. */
static void pick_from_lane(const source_run *run, const sf_round *round, const sf_leaf_share *lane,
                           uint64_t sorted)
{
    uint64_t end = sf_smaller(sorted + lane->count, run->end);
    for (uint64_t at = sf_larger(sorted, run->first); at < end; at++) {
        uint64_t item = lane->first + (at - sorted);
        pick(run, at, round->start + sf_shares_position(&round->shares, lane->leaf, item),
             sf_lane_reverse(lane->leaf, round->shares.leaves), index_of(round, lane->leaf, item));
    }
}

static void pick_in_one_round(const source_run *run, const sf_round *round)
{
    const sf_leaf_share *lanes = run->slicer->lane_shares;
    uint32_t count = list_lanes(run, round);
    for (uint64_t i = 0, sorted = 0; i < count; sorted += lanes[i++].count)
        pick_from_lane(run, round, &lanes[i], sorted);
}

/* This is a counting sort: find where each lane begins, and then go through the rounds again. */
static void pick_across_rounds(const source_run *run, const sf_round *first)
{
    const sf_leaf_share *lanes = run->slicer->lane_shares;
    uint64_t *sorted = run->slicer->lane_slots;
    uint64_t to = run->slicer->to[run->source];
    memset(sorted, 0, first->shares.leaves * sizeof *sorted);
    for (const sf_round *round = first; round && round->start < to; round = round->next) {
        for (uint32_t i = 0, count = list_lanes(run, round); i < count; i++)
            sorted[lanes[i].leaf] += lanes[i].count;
    }
    for (uint64_t lane = 0, sum = 0; lane < first->shares.leaves; lane++) {
        sum += sorted[lane];
        sorted[lane] = sum - sorted[lane];
    }
    for (const sf_round *round = first; round && round->start < to; round = round->next) {
        for (uint32_t i = 0, count = list_lanes(run, round); i < count; i++) {
            pick_from_lane(run, round, &lanes[i], sorted[lanes[i].leaf]);
            sorted[lanes[i].leaf] += lanes[i].count;
        }
    }
}

static void pick_from_source(const source_run *run)
{
    const sf_round_slicer *slicer = run->slicer;
    const sf_round *round = slicer->sources[run->source].rounds;
    while (round && sf_round_end(round) <= slicer->from[run->source])
        round = round->next;
    if (!round)
        pick_single_samples(run);
    else if (slicer->to[run->source] <= sf_round_end(round))
        pick_in_one_round(run, round);
    else
        pick_across_rounds(run, round);
}

uint32_t sf_round_slicer_step(sf_round_slicer *slicer, uint64_t position, uint64_t end)
{
    sf_run run = sf_split_run(&slicer->split, end - position);
    if (run.count == 0)
        return 0;
    for (uint32_t i = 0; i < slicer->schedule->given.sources; i++)
        sf_shares_weights(&slicer->slots)[i] = slicer->to[i] - slicer->from[i];
    sf_shares_seal(&slicer->slots, sf_key_of(SF_KEY_SLOTS, slicer->seed, position));
    const sf_leaf_share *shares = slicer->source_shares;
    uint32_t count =
        sf_shares_list(&slicer->slots, run.first, run.first + run.picked, slicer->source_shares);
    for (const sf_leaf_share *share = shares; share < shares + count; share++)
        pick_from_source(&(source_run){slicer, run.first, share->leaf, share->first,
                                       share->first + share->count});
    sf_run_pad(&run, slicer->picks);
    return run.count;
}
