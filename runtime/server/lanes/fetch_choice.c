#include "runtime/server/lanes/fetch_choice.h"

/* A whole window also arrives ahead of time, so it wins if it costs only a little more. */
#define WHOLE_WINDOW_DISCOUNT 0.75

enum {
    /* A window that starts within so many rounds is judged by those of its rounds that are built.
     */
    URGENT_ROUNDS = 3
};

typedef struct {
    double lane, machine, rank;
} takings;

static takings add_up(const sf_lanes *lanes, uint32_t turn, const sf_window_ref *queued,
                      const sf_split *split, const sf_lane_ownership *ownership)
{
    uint64_t first = queued->lifetime.start / SF_ROUND_TICKS;
    uint64_t end = queued->lifetime.start + queued->lifetime.duration;
    takings sum = {0};
    for (const sf_round *round = lanes->rounds.first; round && round->pass <= queued->pass;
         round = round->next) {
        if (round->pass < queued->pass || round->number < first)
            continue;
        if (round->number * SF_ROUND_TICKS >= end)
            break;
        sum.lane += (double)sf_shares_weights(&round->shares)[sf_lane_reverse(turn, lanes->count)];
        sum.rank += sf_round_rank_share(round, split, turn);
        for (uint32_t i = 0; i < ownership->rank_count; i++)
            sum.machine += sf_round_rank_share(round, &ownership->ranks[i], turn);
    }
    return sum;
}

static bool can_be_judged(const sf_lanes *lanes, const sf_window_ref *queued)
{
    const sf_round_queue *rounds = &lanes->rounds;
    uint64_t built = sf_lanes_time(lanes, rounds->pass, rounds->number * SF_ROUND_TICKS);
    uint64_t start = sf_lanes_start_time(lanes, queued);
    return built >= start + queued->lifetime.duration || start <= lanes->needed_time ||
           (built > start && start <= lanes->needed_time + URGENT_ROUNDS * SF_ROUND_TICKS);
}

bool sf_whole_is_cheaper(double bytes, double samples, double sample_bytes,
                         double request_cost_bytes)
{
    return samples * (sample_bytes + request_cost_bytes) >= WHOLE_WINDOW_DISCOUNT * bytes;
}

static bool whole_is_cheaper(const sf_window *window, double share, double request_cost_bytes)
{
    const sf_scan_result *table = &window->table;
    bool is_cut = window->source->order.settings.mode == SF_ORDER_PIECES;
    double bytes = (double)(is_cut ? window->piece.end - window->piece.start : table->sample_bytes);
    /* A dense subset is fetched as its whole dataset would be, so it takes no more requests. */
    double samples = (double)table->count + table->unselected;
    double sample_bytes = bytes / (samples + table->skipped);
    return sf_whole_is_cheaper(bytes, share * samples, sample_bytes, request_cost_bytes);
}

sf_fetch_choice sf_choose_fetch(const sf_lanes *lanes, uint32_t turn, sf_window_ref *queued,
                                const sf_split *split, const sf_lane_ownership *ownership)
{
    if (!lanes->source->buffered[turn] || queued->window->table.count == 0)
        return SF_FETCH_SINGLY;
    if (queued->choice != SF_FETCH_UNDECIDED &&
        queued->ownership_generation == ownership->generation)
        return queued->choice;
    takings sum = {1, 1, 1};
    if (sf_fetch_choice_needs_rounds(lanes, split)) {
        if (!can_be_judged(lanes, queued))
            return SF_FETCH_UNDECIDED;
        sum = add_up(lanes, turn, queued, split, ownership);
    }
    /* A rank fetches only windows that it takes from, since the others may be elsewhere in the
     * order. */
    bool is_whole = sum.rank > 0 && (!sf_window_allows_single_samples(queued->window) ||
                                     whole_is_cheaper(queued->window, sum.machine / sum.lane,
                                                      ownership->request_cost_bytes));
    queued->ownership_generation = ownership->generation;
    return queued->choice = is_whole ? SF_FETCH_WHOLE : SF_FETCH_SINGLY;
}
