/* Decides which lanes this machine owns, and which of those get memory.
 *
 * A machine reads the windows of an owned lane whole. From any other lane it fetches single
 * samples, if it needs any. In order 2 the owned lanes only size the memory, and
 * lanes/fetch_choice.h decides window by window. The results are each source's `owned` and
 * `buffered`. */
#ifndef SF_RUNTIME_SERVER_MEMORY_LANE_OWNERSHIP_H
#define SF_RUNTIME_SERVER_MEMORY_LANE_OWNERSHIP_H

#include "runtime/server/dataset/mix_source.h"
#include "runtime/server/exchange/roster.h"
#include "runtime/server/memory/budget.h"

#define SF_MAX_LOCAL_RANKS 256
#define SF_REQUEST_COST_BYTES (16 * SF_KIB)

typedef struct {
    sf_split ranks[SF_MAX_LOCAL_RANKS]; /* the distinct ones on this machine */
    uint32_t rank_count;
    const sf_roster *roster;   /* NULL unless peers scan some of the lanes */
    double request_cost_bytes; /* a further request is taken to cost as much as so many bytes */
    uint64_t generation;       /* rises whenever the lanes are chosen anew */
    uint64_t lanes_bytes;      /* of one window of each owned lane */

    uint64_t knowledge; /* changes with what the sources know of their windows */

    bool is_current;   /* cleared when a consumer or a peer comes or goes */
    bool lacks_memory; /* some owned lanes get no memory for their windows */
    bool all_buffered; /* every lane gets memory, whether it is owned or not */
} sf_lane_ownership;

/** Whether a machine that runs the ranks in `splits`, and has no peers, owns the lane. */
bool sf_lane_is_owned(const sf_mix_source *source, const sf_split *splits, size_t split_count,
                      uint32_t lane);

/** Add a consumer's rank to `ranks`, unless it is there already. */
void sf_lane_ownership_add_rank(sf_lane_ownership *ownership, const sf_split *split);
/** Mark the lanes that a machine with those ranks owns. */
void sf_lane_ownership_choose(sf_lane_ownership *ownership, sf_mix_source *sources,
                              uint32_t source_count);

/** The bytes of one window of each owned lane, and of `extra_windows` more for each source. */
uint64_t sf_owned_lanes_bytes(const sf_mix_source *sources, uint32_t source_count,
                              uint64_t extra_windows);

/** The bytes that would let the source's `lanes` owned lanes have each next window in time. */
uint64_t sf_source_wanted_bytes(const sf_mix_source *source, uint64_t lanes, sf_reach reach);
/** The same for the owned lanes of all sources, within a bound for order 2. */
uint64_t sf_owned_lanes_wanted_bytes(const sf_mix_source *sources, uint32_t source_count,
                                     sf_reach reach);

/** Mark the lanes whose windows get memory, out of `window_bytes` in all. */
void sf_lane_ownership_assign_memory(sf_lane_ownership *ownership, sf_mix_source *sources,
                                     uint32_t source_count, uint64_t window_bytes);

#endif
