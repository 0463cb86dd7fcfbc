/* Decides which lanes this machine owns, and which of those get memory.
 *
 * A machine reads the windows of an owned lane whole. From any other lane it fetches single
 * samples, if it needs any. The results are each source's `owned` and `buffered`. */
#ifndef SF_RUNTIME_SERVER_MEMORY_LANE_OWNERSHIP_H
#define SF_RUNTIME_SERVER_MEMORY_LANE_OWNERSHIP_H

#include "runtime/server/dataset/mix_source.h"

typedef struct {
    bool is_current;   /* cleared when a consumer comes or goes, or an index may have arrived */
    bool lacks_memory; /* some owned lanes get no memory for their windows */
    bool all_buffered; /* every lane gets memory, whether it is owned or not */
} sf_lane_ownership;

/** Whether a machine that runs the ranks in `splits` owns the lane. */
bool sf_lane_is_owned(const sf_mix_source *source, const sf_split *splits, size_t split_count,
                      uint32_t lane);

/** Mark the lanes that a machine with these distinct ranks owns. */
void sf_lane_ownership_choose(sf_lane_ownership *ownership, sf_mix_source *sources,
                              uint32_t source_count, const sf_split *splits, size_t split_count);

/** The bytes of one window of each owned lane, and of `extra_windows` more for each source. */
uint64_t sf_owned_lanes_bytes(const sf_mix_source *sources, uint32_t source_count,
                              uint64_t extra_windows);

/** Mark the lanes whose windows get memory, out of `window_bytes` in all. */
void sf_lane_ownership_assign_memory(sf_lane_ownership *ownership, sf_mix_source *sources,
                                     uint32_t source_count, uint64_t window_bytes);

#endif
