#include "runtime/server/lanes/round_filter.h"

#include <stdlib.h>

/* Write the bands of a lane's samples [first, end). The consumers share each window's list, since
 * it takes a step of the permutation for each sample. */
static bool list_lane(const sf_lanes *lanes, uint32_t turn, uint64_t first, uint64_t end,
                      uint16_t *bands)
{
    const sf_mix_source *source = lanes->source;
    while (first < end) {
        const sf_window_ref *queued = sf_lanes_find(lanes, turn, first);
        sf_window *window = queued->window;
        if (!window->bands || window->bands_key != queued->key) {
            free(window->bands);
            window->bands = sf_selection_list_bands(&source->selection, &window->table,
                                                    &source->order, queued->key);
            window->bands_key = queued->key;
        }
        if (!window->bands)
            return false;
        uint64_t count = sf_min(end, queued->base + window->table.count) - first;
        bands = mempcpy(bands, window->bands + (first - queued->base), count * sizeof *bands);
        first += count;
    }
    return true;
}

static bool list_offer(const sf_lanes *lanes, const sf_round *offer, uint16_t *bands)
{
    for (uint32_t lane = 0; lane < lanes->count; lane++) {
        uint64_t first = offer->firsts[lane];
        uint64_t count = sf_shares_weights(&offer->shares)[lane];
        if (!list_lane(lanes, sf_lane_reverse(lane, lanes->count), first, first + count, bands))
            return false;
        bands += count;
    }
    return true;
}

static bool make_parts(sf_lanes *lanes, const sf_round *offer, const uint16_t *bands,
                       uint64_t *passed, sf_round **next)
{
    const sf_selection *selection = &lanes->source->selection;
    for (uint64_t start = offer->start;; lanes->rounds.stage++) {
        const sf_stage *stage = &selection->stages[lanes->rounds.stage];
        sf_round *part =
            sf_round_admit(offer, &lanes->source->order, bands, stage->bands, passed, start);
        if (!part)
            return false;
        bool is_cut = sf_round_end(part) > stage->end;
        if (is_cut && !sf_round_cut(part, stage->end, passed)) {
            free(part);
            return false;
        }
        start = sf_round_end(part);
        if (part->count > 0) {
            *next = part;
            next = &part->next;
        } else {
            free(part);
        }
        if (!is_cut)
            return true;
    }
}

bool sf_round_filter(sf_lanes *lanes, const sf_round *offer, sf_round **parts)
{
    uint16_t *bands = calloc(offer->count + 1, sizeof *bands);
    uint64_t *passed = calloc(lanes->count, sizeof *passed);
    *parts = NULL;
    bool is_made = bands && passed && list_offer(lanes, offer, bands) &&
                   make_parts(lanes, offer, bands, passed, parts);
    free(bands);
    free(passed);
    for (sf_round *part; !is_made && (part = *parts); free(part))
        *parts = part->next;
    return is_made;
}
