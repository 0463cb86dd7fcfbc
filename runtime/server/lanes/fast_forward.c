#include "runtime/server/lanes/fast_forward.h"

#include "runtime/server/lanes/round_queue.h"

enum {
    /* So many pieces take about 0.1 s, after which I/O and the other consumers get their turn. */
    MAX_PIECES_A_RUN = 131072,
    /* So many counts are asked for at once, when one of them has to be fetched. */
    ASKED_PIECES = 256,
    MIN_LEAP_PIECES = 64,
};

/* A curriculum's passes have the same size only within a stage. */
static void skip_passes_of_stage(sf_lanes *lanes, uint64_t target)
{
    const sf_selection *selection = &lanes->source->selection;
    const sf_round_queue *rounds = &lanes->rounds;
    uint64_t samples = sf_selection_pass_samples(selection, rounds->stage);
    if (rounds->pass_start == SF_NEVER || rounds->pass_start >= target || samples == 0 ||
        rounds->pass_start < selection->stages[rounds->stage].start)
        return;
    uint64_t passes = (target - 1 - rounds->pass_start) / samples;
    uint64_t start = rounds->pass_start + passes * samples;
    if (passes > 0)
        sf_round_queue_jump(lanes, rounds->pass + passes, 0, start, start);
}

static void skip_passes(sf_lanes *lanes, uint64_t target)
{
    uint64_t samples = lanes->rounds.pass_samples ? lanes->rounds.pass_samples
                                                  : sf_mix_source_pass_samples(lanes->source);
    if (!lanes->source->order.settings.epoch_size || samples == 0 || target == 0)
        return;
    uint64_t pass = (target - 1) / samples;
    if (pass > lanes->rounds.pass)
        sf_round_queue_jump(lanes, pass, 0, pass * samples, pass * samples);
}

/* Add to *sum the samples that a piece, which starts in `round`, gives from `tick` on. */
static int add_piece(const sf_lanes *lanes, const sf_piece *piece, uint64_t round, uint64_t tick,
                     uint64_t *sum, sf_failure *failure)
{
    const sf_order *order = &lanes->source->order;
    const sf_selection *selection = &lanes->source->selection;
    sf_scan_result table;
    int rc = sf_mix_source_look_up(lanes->source, piece, 0, &table, NULL, failure);
    if (rc != 0)
        return rc;
    sf_lifetime lifetime = {round * SF_ROUND_TICKS, order->window_rounds * SF_ROUND_TICKS};
    uint64_t key = sf_order_window_key(order, piece, piece->start);
    uint64_t given = sf_window_given(key, table.count, lifetime, tick);
    uint64_t left = table.count - given;
    if (sf_selection_has_stages(selection) &&
        !sf_selection_count(selection, &table, order, key, given,
                            selection->stages[lanes->rounds.stage].bands, &left))
        return sf_fail_memory(failure);
    *sum += left;
    return 0;
}

/* Add to *sum the samples that the items [first, end) give from `tick` on. */
static int add_items(const sf_lanes *lanes, uint64_t first, uint64_t end, uint64_t tick,
                     uint64_t *sum, sf_failure *failure)
{
    const sf_order *order = &lanes->source->order;
    uint64_t samples = 0;
    int rc = 0;
    for (uint64_t item = first; item < sf_min(end, order->pieces) && rc >= 0; item++) {
        sf_piece piece;
        sf_order_piece(order, lanes->rounds.pass, (uint32_t)(item % lanes->count),
                       item / lanes->count, &piece);
        int own =
            add_piece(lanes, &piece, item / sf_order_group_lanes(order), tick, &samples, failure);
        rc = own ? own : rc;
    }
    *sum += rc == 0 ? samples : 0;
    return rc;
}

/* Add to *sum what the pieces that started before a round have yet to give. */
static int add_remainders(const sf_lanes *lanes, uint64_t round, uint64_t *sum, sf_failure *failure)
{
    uint64_t end = round * sf_order_group_lanes(&lanes->source->order);
    return add_items(lanes, end - sf_min(end, lanes->count), end, round * SF_ROUND_TICKS, sum,
                     failure);
}

/* Aim a little short of the target. Storage order would fetch the shards' counts one after another,
 * so there is no leap until the groups have touched all shards. */
static void plan_leap(sf_fast_forward *forward, const sf_order *order, uint64_t target)
{
    uint64_t size = sf_order_group_lanes(order);
    if (forward->added_groups * size < 4 * (uint64_t)order->shards + MIN_LEAP_PIECES ||
        forward->added_samples == 0)
        return;
    double estimate = (double)(target - forward->total) / (double)forward->added_samples *
                      (double)forward->added_groups;
    uint64_t left = (order->pieces - 1) / size - forward->group;
    uint64_t groups = estimate < (double)left ? (uint64_t)estimate : left;
    groups = sf_min(groups - sf_min(groups / 128 + 1, groups), forward->longest_leap);
    if (groups * size < MIN_LEAP_PIECES)
        return;
    forward->leap_group = forward->group + groups;
    forward->leap_piece = forward->leap_samples = 0;
}

static void end_leap(sf_fast_forward *forward, uint64_t target)
{
    uint64_t groups = forward->leap_group - forward->group;
    forward->added_groups += groups;
    forward->added_samples += forward->leap_samples;
    if (forward->total + forward->leap_samples < target) {
        forward->total += forward->leap_samples;
        forward->group = forward->leap_group;
    } else {
        forward->longest_leap = groups / 2;
    }
    forward->leap_group = 0;
}

/* Add the leap's next pieces. */
static int leap(sf_fast_forward *forward, const sf_lanes *lanes, uint64_t target,
                sf_failure *failure)
{
    const sf_order *order = &lanes->source->order;
    uint64_t size = sf_order_group_lanes(order);
    uint64_t numbers[ASKED_PIECES];
    sf_spread_list list = {.first_index = forward->group * size,
                           .end_index = forward->leap_group * size,
                           .least = forward->leap_piece,
                           .values = numbers,
                           .capacity = ASKED_PIECES};
    sf_order_list_pieces(order, lanes->rounds.pass, &list);
    uint64_t samples = 0;
    int rc = 0;
    for (uint32_t i = 0; i < list.count && rc >= 0; i++) {
        sf_piece piece = sf_order_numbered_piece(order, lanes->rounds.pass, numbers[i]);
        int own = add_piece(lanes, &piece, 0, 0, &samples, failure);
        rc = own ? own : rc;
    }
    if (rc != 0)
        return rc;
    forward->leap_samples += samples;
    if (list.count == list.capacity)
        forward->leap_piece = numbers[list.count - 1] + 1;
    else
        end_leap(forward, target);
    return 0;
}

/* A round starts before the groups that precede it are through. So every round whose earlier groups
 * add up to less than the target starts before the target. */
static int add_groups(sf_fast_forward *forward, const sf_lanes *lanes, uint64_t target,
                      sf_failure *failure)
{
    const sf_order *order = &lanes->source->order;
    uint64_t size = sf_order_group_lanes(order);
    for (uint64_t first, work = 0; (first = forward->group * size) < order->pieces;) {
        forward->has_more = work >= MAX_PIECES_A_RUN;
        if (forward->has_more)
            return SF_PENDING;
        if (!forward->leap_group)
            plan_leap(forward, order, target);
        work += forward->leap_group ? ASKED_PIECES : size;
        if (forward->leap_group) {
            int rc = leap(forward, lanes, target, failure);
            if (rc != 0)
                return rc;
            continue;
        }
        uint64_t samples = 0;
        int rc = add_items(lanes, first, first + size, 0, &samples, failure);
        if (rc == SF_PENDING) {
            sf_failure ignored;
            add_items(lanes, first + size, first + ASKED_PIECES, 0, &samples, &ignored);
        }
        if (rc != 0 || forward->total + samples >= target)
            return rc;
        forward->total += samples;
        forward->added_samples += samples;
        forward->added_groups++;
        forward->group++;
    }
    return 0;
}

static int skip_rounds(sf_fast_forward *forward, sf_lanes *lanes, uint64_t target,
                       sf_failure *failure)
{
    const sf_round_queue *rounds = &lanes->rounds;
    int rc = 0;
    if (forward->state == SF_FORWARD_IDLE) {
        forward->group = rounds->number;
        forward->total = rounds->end;
        forward->longest_leap = UINT64_MAX;
        rc = add_remainders(lanes, rounds->number, &forward->total, failure);
        if (rc != 0)
            return rc;
        forward->state = SF_FORWARD_ADDING;
    }
    if (forward->total < target)
        rc = add_groups(forward, lanes, target, failure);
    if (rc != 0 || forward->group == rounds->number)
        return rc;
    uint64_t remainders = 0;
    rc = add_remainders(lanes, forward->group, &remainders, failure);
    if (rc == 0)
        sf_round_queue_jump(lanes, rounds->pass, forward->group, forward->total - remainders,
                            rounds->pass_start);
    return rc;
}

/* About how many samples one window of each lane has. To pass over fewer than that of a curriculum
 * would take longer than to build their rounds. */
static uint64_t samples_in_lanes(const sf_lanes *lanes)
{
    return sf_mix_source_pass_samples(lanes->source) / lanes->source->order.pieces * lanes->count;
}

int sf_fast_forward_run(sf_fast_forward *forward, sf_lanes *lanes, uint64_t target,
                        sf_failure *failure)
{
    const sf_mix_source *source = lanes->source;
    bool has_stages = sf_selection_has_stages(&source->selection);
    if (has_stages) /* The round queue builds the round in which a stage ends. */
        target = sf_min(target, source->selection.stages[lanes->rounds.stage].end);
    (has_stages ? skip_passes_of_stage : skip_passes)(lanes, target);
    if (forward->pass != lanes->rounds.pass || forward->stage != lanes->rounds.stage)
        *forward = (sf_fast_forward){.pass = lanes->rounds.pass, .stage = lanes->rounds.stage};
    forward->has_more = false;
    int rc = 0;
    if (forward->state != SF_FORWARD_DONE && source->order.settings.mode == SF_ORDER_PIECES &&
        sf_piece_counts_know_all(&source->counts) &&
        lanes->rounds.end + (has_stages ? samples_in_lanes(lanes) : 0) < target &&
        sf_round_queue_epoch_end(lanes) == SF_NEVER) {
        rc = skip_rounds(forward, lanes, target, failure);
        if (rc != SF_PENDING)
            forward->state = SF_FORWARD_DONE;
    }
    lanes->is_fast_forwarding = rc == SF_PENDING;
    return rc == SF_NEEDS_SCAN ? 0 : rc;
}
