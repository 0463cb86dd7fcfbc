#include "runtime/server/memory/lane_ownership.h"

#include <string.h>

/* With the reserve for batches, this keeps an automatic budget within 4 GiB. */
#define MAX_WANTED_BYTES (3328 * SF_MIB)
/* Parquet also takes heap memory, for its pages and footers. */
#define MAX_WANTED_PARQUET_BYTES (2304 * SF_MIB)

enum {
    /* How far to read ahead, in quarters of a round. */
    NEAR_QUARTERS = 5,
    FAR_QUARTERS = 16,
    /* Each request loads one window. This covers the default of 32 requests, with some to spare. */
    BUSY_WINDOWS = 48,
    /* At the ends of its range of lanes, a machine also takes some of its neighbours' windows. */
    SPARE_WINDOWS = 8,
};

/* The order needs every lane's counts, so a machine that has no other way to them scans all. */
static bool is_owned_in_order_2(const sf_mix_source *source, const sf_split *splits,
                                size_t split_count, const sf_roster *roster, uint32_t lane)
{
    uint32_t lanes = source->order.lanes;
    bool is_left_to_peer =
        roster && sf_roster_relies_on(roster, sf_roster_owner(roster, source->number,
                                                              sf_lane_reverse(lane, lanes), lanes));
    bool needs_counts =
        !source->order.settings.token_length && !sf_piece_counts_know_all(&source->counts);
    bool is_owned = needs_counts && !is_left_to_peer;
    for (size_t i = 0; i < split_count && !is_owned; i++)
        is_owned = sf_split_share(&splits[i], lane, source->order.lanes, 0) > 0;
    return is_owned && !source->order.has_large_samples;
}

bool sf_lane_is_owned(const sf_mix_source *source, const sf_split *splits, size_t split_count,
                      uint32_t lane)
{
    if (sf_order_has_rounds(&source->order.settings))
        return is_owned_in_order_2(source, splits, split_count, NULL, lane);
    /* A scan reads a lane whole. Without epoch_size the order needs the counts of all lanes, and a
     * rank always needs the spans of the lanes that it takes samples from. */
    const sf_piece_counts *counts = &source->counts;
    bool needs_scan = !source->order.settings.epoch_size && !sf_piece_counts_know_all(counts);
    double share = 0;
    for (size_t i = 0; i < split_count; i++) {
        needs_scan |= sf_mix_source_lane_is_used(source, &splits[i], lane);
        share += sf_split_share(&splits[i], lane, source->order.lanes, 0);
    }
    return sf_piece_counts_know_spans(counts) ? share >= 0.5 : needs_scan;
}

void sf_lane_ownership_add_rank(sf_lane_ownership *ownership, const sf_split *split)
{
    for (uint32_t i = 0; i < ownership->rank_count; i++) {
        if (memcmp(&ownership->ranks[i], split, sizeof *split) == 0)
            return;
    }
    if (ownership->rank_count < SF_MAX_LOCAL_RANKS)
        ownership->ranks[ownership->rank_count++] = *split;
}

void sf_lane_ownership_choose(sf_lane_ownership *ownership, sf_mix_source *sources,
                              uint32_t source_count)
{
    for (sf_mix_source *source = sources; source < sources + source_count; source++) {
        source->owned_lanes = 0;
        for (uint32_t lane = 0; !source->by_sample && lane < source->order.lanes; lane++) {
            source->owned[lane] =
                ownership->roster
                    ? is_owned_in_order_2(source, ownership->ranks, ownership->rank_count,
                                          ownership->roster, lane)
                    : sf_lane_is_owned(source, ownership->ranks, ownership->rank_count, lane);
            source->owned_lanes += source->owned[lane];
        }
    }
    ownership->is_current = true;
    ownership->generation++;
}

uint64_t sf_owned_lanes_bytes(const sf_mix_source *sources, uint32_t source_count,
                              uint64_t extra_windows)
{
    uint64_t bytes = 0;
    for (const sf_mix_source *source = sources; source < sources + source_count; source++) {
        if (source->owned_lanes)
            bytes += sf_min(source->owned_lanes + extra_windows, source->order.pieces) *
                     sf_mix_source_typical_bytes(source);
    }
    return bytes;
}

uint64_t sf_source_wanted_bytes(const sf_mix_source *source, uint64_t lanes, sf_reach reach)
{
    const sf_order *order = &source->order;
    lanes = sf_min(lanes, order->pieces);
    uint64_t ahead = lanes;
    if (lanes > 0 && sf_order_has_rounds(&order->settings)) {
        /* Lanes of different groups need their next windows at different times. */
        uint64_t quarters = reach == SF_REACH_NEAR ? NEAR_QUARTERS : FAR_QUARTERS;
        ahead = sf_min(lanes, quarters * lanes * sf_order_group_lanes(order) / order->lanes / 4);
        if (reach == SF_REACH_ALL_REQUESTS)
            ahead = sf_max(ahead, sf_min(lanes, BUSY_WINDOWS));
        if (lanes < sf_min(order->lanes, order->pieces))
            ahead += lanes + SPARE_WINDOWS;
    }
    return lanes ? (lanes + ahead) * sf_mix_source_typical_bytes(source) : 0;
}

uint64_t sf_owned_lanes_wanted_bytes(const sf_mix_source *sources, uint32_t source_count,
                                     sf_reach reach)
{
    uint64_t bytes = 0;
    uint64_t most = MAX_WANTED_BYTES;
    for (const sf_mix_source *source = sources; source < sources + source_count; source++) {
        bytes += sf_source_wanted_bytes(source, source->owned_lanes, reach);
        most = sf_mix_source_is_parquet(source) ? MAX_WANTED_PARQUET_BYTES : most;
    }
    if (!sf_order_has_rounds(&sources->stream->order))
        return bytes;
    uint64_t lanes_bytes = sf_owned_lanes_bytes(sources, source_count, 0);
    return sf_min(bytes, sf_max(most, lanes_bytes + lanes_bytes / 8));
}

void sf_lane_ownership_assign_memory(sf_lane_ownership *ownership, sf_mix_source *sources,
                                     uint32_t source_count, uint64_t window_bytes)
{
    uint64_t needed_bytes = ownership->lanes_bytes = sf_owned_lanes_bytes(sources, source_count, 0);
    ownership->lacks_memory = needed_bytes > window_bytes;
    ownership->all_buffered = true;
    for (sf_mix_source *source = sources; source < sources + source_count; source++) {
        uint32_t left = source->owned_lanes;
        /* If not all lanes fit, leave those that do a fifth of the memory to read ahead in. */
        if (ownership->lacks_memory)
            left = (uint32_t)(0.8 * (double)window_bytes / (double)needed_bytes *
                              (double)sf_min(left, source->order.pieces));
        /* A lane that turns out to be needed has to be scanned, so its bytes might as well stay. */
        bool buffers_all = !ownership->lacks_memory && !source->order.has_large_samples &&
                           (!sf_piece_counts_know_spans(&source->counts) ||
                            sf_order_has_rounds(&source->order.settings));
        for (uint32_t lane = 0; !source->by_sample && lane < source->order.lanes; lane++) {
            bool fits = source->owned[lane] && left > 0;
            left -= fits;
            source->buffered[lane] = buffers_all || fits;
            ownership->all_buffered &= source->buffered[lane];
        }
    }
}
