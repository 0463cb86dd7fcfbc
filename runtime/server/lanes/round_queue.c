#include "runtime/server/lanes/round_queue.h"

#include "runtime/server/dataset/sample_ids.h"
#include "runtime/server/lanes/round_filter.h"

#include <stdlib.h>

enum {
    MAX_ROUNDS_AHEAD = 96
};

static void drop_first_round(sf_round_queue *rounds)
{
    sf_round *round = rounds->first;
    rounds->first = round->next;
    rounds->moved = true;
    free(round);
}

void sf_round_queue_jump(sf_lanes *lanes, uint64_t pass, uint64_t number, uint64_t start,
                         uint64_t pass_start)
{
    const sf_order *order = &lanes->source->order;
    while (lanes->rounds.first)
        drop_first_round(&lanes->rounds);
    lanes->rounds = (sf_round_queue){.pass = pass,
                                     .number = number,
                                     .end = start,
                                     .pass_start = pass_start,
                                     .pass_samples = lanes->rounds.pass_samples,
                                     .moved = true};
    lanes->rounds.stage = sf_selection_stage_at(&lanes->source->selection, start);
    lanes->position = start;
    lanes->epoch = pass;
    uint64_t now = number * SF_ROUND_TICKS;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        uint64_t tick = sf_lane_start_tick(order, turn);
        uint64_t duration = order->window_rounds * SF_ROUND_TICKS;
        bool is_cut = order->settings.mode == SF_ORDER_PIECES;
        uint64_t nth = is_cut && now > tick ? (now - tick) / duration : 0;
        sf_lanes_place(lanes, turn, nth, 0, tick + nth * duration);
        lanes->taken[turn] = 0;
    }
    sf_lanes_enter_pass(lanes, pass);
}

static bool has_ended(const sf_window_ref *queued, uint64_t pass, uint64_t tick)
{
    return queued->pass != pass ? queued->pass < pass
                                : queued->lifetime.start + queued->lifetime.duration <= tick;
}

/* Whether a lane is counted up to `tick` of `pass`. */
static bool is_counted_to(const sf_lane *lane, uint64_t pass, uint64_t tick)
{
    if (lane->uncounted)
        return lane->uncounted->pass > pass || lane->uncounted->lifetime.start >= tick;
    return lane->state == SF_LANE_EXHAUSTED || lane->piece.pass > pass || lane->tick >= tick;
}

static bool has_more_in_pass(const sf_lane *lane, uint64_t pass)
{
    if (lane->unspent)
        return lane->unspent->pass == pass;
    return lane->state != SF_LANE_EXHAUSTED && lane->piece.pass == pass;
}

static void pass_spent_windows(sf_lane *lane, uint64_t pass, uint64_t tick)
{
    while (lane->unspent != lane->uncounted && has_ended(lane->unspent, pass, tick))
        lane->unspent = lane->unspent->next;
}

/* The index of a lane's first sample from `tick` on. The lane is counted so far. */
static uint64_t index_at(sf_lanes *lanes, uint32_t turn, uint64_t pass, uint64_t tick)
{
    sf_lane *lane = &lanes->lane[turn];
    pass_spent_windows(lane, pass, tick);
    const sf_window_ref *queued = lane->unspent;
    if (queued == lane->uncounted)
        return lanes->lengths[turn].samples;
    if (queued->pass != pass)
        return queued->base;
    return queued->base +
           sf_window_given(queued->key, queued->window->table.count, queued->lifetime, tick);
}

static int finish_pass(sf_lanes *lanes, sf_failure *failure)
{
    sf_round_queue *rounds = &lanes->rounds;
    if (rounds->pass_start == rounds->end) /* the passes would go on for ever */
        return sf_mix_source_fail_all_skipped(lanes->source, failure);
    if (rounds->pass_start != SF_NEVER)
        rounds->pass_samples = rounds->end - rounds->pass_start;
    rounds->pass++;
    rounds->number = 0;
    rounds->pass_start = rounds->end;
    rounds->stage = sf_selection_stage_at(&lanes->source->selection, rounds->end);
    return 0;
}

static void append_round(sf_round_queue *rounds, sf_round *round)
{
    rounds->end = sf_round_end(round);
    rounds->moved |= !rounds->first;
    *(rounds->first ? &rounds->last->next : &rounds->first) = round;
    rounds->last = round;
}

static int add_round(sf_lanes *lanes, sf_failure *failure)
{
    const sf_order *order = &lanes->source->order;
    sf_round_queue *rounds = &lanes->rounds;
    sf_round *round = sf_round_new(order, rounds->pass, rounds->number, rounds->end);
    if (!round)
        return sf_fail_memory(failure);
    uint64_t tick = rounds->number++ * SF_ROUND_TICKS;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        uint64_t first = index_at(lanes, turn, round->pass, tick);
        /* This round may show that the machine takes more of the window than it seemed. */
        sf_window_ref *queued = lanes->lane[turn].unspent;
        if (queued && queued->choice == SF_FETCH_SINGLY)
            queued->choice = SF_FETCH_UNDECIDED;
        sf_round_set_lane(round, turn, first,
                          index_at(lanes, turn, round->pass, tick + SF_ROUND_TICKS));
    }
    sf_round_seal(round, order);
    if (round->count > 0 && !sf_selection_has_stages(&lanes->source->selection)) {
        append_round(rounds, round);
        return 0;
    }
    sf_round *parts = NULL;
    bool has_memory = round->count == 0 || sf_round_filter(lanes, round, &parts);
    free(round);
    for (sf_round *part = parts; part; part = part->next)
        append_round(rounds, part);
    return has_memory ? 0 : sf_fail_memory(failure);
}

/* Build the next round, or go on to the next pass. With SF_PENDING, ready_lanes is the first lane
 * that is not counted far enough. */
static int build_next(sf_lanes *lanes, sf_failure *failure)
{
    uint64_t pass = lanes->rounds.pass;
    uint64_t tick = lanes->rounds.number * SF_ROUND_TICKS;
    uint32_t *ready = &lanes->rounds.ready_lanes;
    while (*ready < lanes->count &&
           is_counted_to(&lanes->lane[*ready], pass, tick + SF_ROUND_TICKS))
        ++*ready;
    if (*ready < lanes->count)
        return SF_PENDING;
    *ready = 0;
    bool has_more = false;
    for (sf_lane *lane = lanes->lane; lane < lanes->lane + lanes->count; lane++) {
        pass_spent_windows(lane, pass, tick);
        has_more |= has_more_in_pass(lane, pass);
    }
    return has_more ? add_round(lanes, failure) : finish_pass(lanes, failure);
}

/* Release the windows that end before the first round, or before the next one to be built. */
static void release_spent(sf_lanes *lanes)
{
    const sf_round *round = lanes->rounds.first;
    uint64_t pass = round ? round->pass : lanes->rounds.pass;
    uint64_t tick = (round ? round->number : lanes->rounds.number) * SF_ROUND_TICKS;
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        sf_lane *lane = &lanes->lane[turn];
        pass_spent_windows(lane, pass, tick);
        while (lane->first != lane->unspent && has_ended(lane->first, pass, tick))
            sf_lanes_release_first(lanes, turn);
        if (round)
            lanes->taken[turn] = round->firsts[sf_lane_reverse(turn, lanes->count)];
    }
    if (pass != lanes->epoch)
        sf_lanes_enter_pass(lanes, pass);
}

/* The last moment of a round. */
static uint64_t end_time(const sf_lanes *lanes, uint64_t pass, uint64_t number)
{
    return sf_lanes_time(lanes, pass, (number + 1) * SF_ROUND_TICKS - 1);
}

void sf_round_queue_advance(sf_lanes *lanes, uint64_t position)
{
    sf_round_queue *rounds = &lanes->rounds;
    bool has_moved =
        rounds->first && rounds->first->start >= lanes->position && rounds->first->start < position;
    for (; rounds->first && sf_round_end(rounds->first) < position; has_moved = true)
        drop_first_round(rounds);
    lanes->position = position;
    if (!has_moved)
        return;
    release_spent(lanes);
    if (rounds->first)
        lanes->needed_time =
            sf_max(lanes->needed_time, end_time(lanes, rounds->first->pass, rounds->first->number));
}

uint64_t sf_round_queue_epoch_end(const sf_lanes *lanes)
{
    if (lanes->source->order.settings.epoch_size || lanes->rounds.pass == lanes->epoch)
        return SF_NEVER;
    const sf_round *round = lanes->rounds.first;
    while (round && round->pass == lanes->epoch)
        round = round->next;
    return round ? round->start : lanes->rounds.end;
}

/* About which part of the dataset's samples the source gives. */
static double kept_share(const sf_lanes *lanes)
{
    const sf_mix_source *source = lanes->source;
    if (!source->selection.bands)
        return 1 - (double)source->seen_skipped / (double)source->seen_samples;
    return (double)sf_selection_pass_samples(&source->selection, lanes->rounds.stage) /
           (double)sf_sample_ids_count(source->dataset);
}

/* About how many samples a round has, when all lanes are busy. */
static double round_samples(const sf_lanes *lanes)
{
    const sf_mix_source *source = lanes->source;
    const sf_order *order = &source->order;
    bool is_cut = order->settings.mode == SF_ORDER_PIECES;
    double window_bytes =
        (double)(is_cut ? order->total_bytes / order->pieces : order->window_bytes);
    double kept = kept_share(lanes);
    return window_bytes * (double)sf_min(order->lanes, order->pieces) / order->window_rounds *
           kept / (double)sf_mix_source_sample_bytes(source);
}

static int stall(sf_lanes *lanes, uint32_t turn, uint64_t to, sf_failure *failure)
{
    const sf_round_queue *rounds = &lanes->rounds;
    if (!rounds->first)
        release_spent(lanes);
    /* On a long way, ask for several rounds at once, so that the connections stay busy. */
    uint64_t further = 0;
    while (further < lanes->source->order.window_rounds / 4 &&
           (double)(further + 2) * round_samples(lanes) < (double)(to - rounds->end))
        further++;
    return sf_lanes_stall(lanes, turn, end_time(lanes, rounds->pass, rounds->number + further),
                          failure);
}

int sf_round_queue_cover(sf_lanes *lanes, uint64_t from, uint64_t to, sf_failure *failure)
{
    sf_round_queue *rounds = &lanes->rounds;
    if (from < lanes->position)
        return sf_fail(failure, SF_CAUSE_SETTING, "the position does not fit the lanes' cursors");
    for (;;) {
        uint64_t epoch_end = sf_round_queue_epoch_end(lanes);
        sf_round_queue_advance(lanes, sf_min(from, sf_min(rounds->end, epoch_end)));
        to = sf_min(to, epoch_end);
        if (rounds->end >= to)
            break;
        int rc = build_next(lanes, failure);
        if (rc != 0)
            return rc < 0 ? rc : stall(lanes, rounds->ready_lanes, to, failure);
    }
    for (const sf_round *round = rounds->first; round && round->start < to; round = round->next)
        lanes->needed_time = end_time(lanes, round->pass, round->number);
    return 0;
}

void sf_round_queue_build_ahead(sf_lanes *lanes)
{
    uint32_t count = 0;
    for (const sf_round *round = lanes->rounds.first; round; round = round->next)
        count++;
    sf_failure ignored; /* it comes again when the round is needed */
    while (count++ < MAX_ROUNDS_AHEAD && build_next(lanes, &ignored) == 0) {
    }
}

void sf_round_queue_next_epoch(sf_lanes *lanes)
{
    sf_round_queue *rounds = &lanes->rounds;
    uint64_t samples = sf_round_queue_epoch_end(lanes);
    while (rounds->first && rounds->first->pass == lanes->epoch)
        drop_first_round(rounds);
    for (sf_round *round = rounds->first; round; round = round->next) {
        round->start -= samples;
        round->origin -= samples;
    }
    rounds->end -= samples;
    rounds->pass_start -= samples;
    lanes->position = 0;
    /* Only this epoch's windows go, so that the samples which the next one skips count there. */
    for (uint32_t turn = 0; turn < lanes->count; turn++) {
        while (lanes->lane[turn].first && lanes->lane[turn].first->pass == lanes->epoch)
            sf_lanes_release_first(lanes, turn);
    }
    sf_lanes_enter_pass(lanes, lanes->epoch + 1);
}

uint64_t sf_round_queue_estimate(const sf_lanes *lanes, uint64_t time)
{
    const sf_mix_source *source = lanes->source;
    const sf_round_queue *rounds = &lanes->rounds;
    const sf_round *round = rounds->first;
    double now = (double)(round ? round->number : rounds->number);
    double then = (double)(time & ((UINT64_C(1) << SF_TICK_BITS) - 1)) / SF_ROUND_TICKS;
    double passes = (double)(time >> SF_TICK_BITS) -
                    (double)((round ? round->pass : rounds->pass) - lanes->epoch);
    double samples = (then - now) * round_samples(lanes);
    if (passes > 0) {
        double kept = kept_share(lanes);
        double pass = rounds->pass_samples ? (double)rounds->pass_samples
                                           : (double)source->estimated_bytes * kept /
                                                 (double)sf_mix_source_sample_bytes(source);
        double left = pass - now * round_samples(lanes);
        samples = (left > 0 ? left : 0) + (passes - 1) * pass + then * round_samples(lanes);
    }
    uint64_t start = round ? round->start : rounds->end;
    return start + (samples > 0x1p61 ? UINT64_C(1) << 61 : samples > 0 ? (uint64_t)samples : 0);
}
