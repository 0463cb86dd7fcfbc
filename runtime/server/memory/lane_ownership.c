#include "runtime/server/memory/lane_ownership.h"

bool sf_lane_is_owned(const sf_mix_source *source, const sf_split *splits, size_t split_count,
                      uint32_t lane)
{
    /* A scan reads a lane whole. Without epoch_size the order needs the counts of all lanes, and a
     * rank always needs the spans of the lanes that it takes samples from. */
    const sf_piece_counts *counts = &source->dataset->counts;
    bool needs_scan = !source->order.settings.epoch_size && !counts->knows_counts;
    double share = 0;
    for (size_t i = 0; i < split_count; i++) {
        needs_scan |= sf_mix_source_lane_is_used(source, &splits[i], lane);
        share += sf_split_share(&splits[i], lane, source->order.lanes, 0);
    }
    return counts->knows_spans ? share >= 0.5 : needs_scan;
}

void sf_lane_ownership_choose(sf_lane_ownership *ownership, sf_mix_source *sources,
                              uint32_t source_count, const sf_split *splits, size_t split_count)
{
    for (sf_mix_source *source = sources; source < sources + source_count; source++) {
        source->owned_lanes = 0;
        for (uint32_t lane = 0; !source->by_sample && lane < source->order.lanes; lane++) {
            source->owned[lane] = sf_lane_is_owned(source, splits, split_count, lane);
            source->owned_lanes += source->owned[lane];
        }
    }
    ownership->is_current = true;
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

void sf_lane_ownership_assign_memory(sf_lane_ownership *ownership, sf_mix_source *sources,
                                     uint32_t source_count, uint64_t window_bytes)
{
    uint64_t needed_bytes = sf_owned_lanes_bytes(sources, source_count, 0);
    ownership->lacks_memory = needed_bytes > window_bytes;
    ownership->all_buffered = true;
    for (sf_mix_source *source = sources; source < sources + source_count; source++) {
        uint32_t left = source->owned_lanes;
        /* If not all lanes fit, leave those that do a fifth of the memory to read ahead in. */
        if (ownership->lacks_memory)
            left = (uint32_t)(0.8 * (double)window_bytes / (double)needed_bytes *
                              (double)sf_min(left, source->order.pieces));
        /* A lane that turns out to be needed has to be scanned, so its bytes might as well stay. */
        bool buffers_all = !ownership->lacks_memory && !source->dataset->counts.knows_spans;
        for (uint32_t lane = 0; !source->by_sample && lane < source->order.lanes; lane++) {
            bool fits = source->owned[lane] && left > 0;
            left -= fits;
            source->buffered[lane] = buffers_all || fits;
            ownership->all_buffered &= source->buffered[lane];
        }
    }
}
