/* Works out the settings that a warning or a plan should name. It tries other settings on a ready
 * stream's shards with the order's own rules, and reads nothing. A trial takes time in proportion
 * to the number of shards, so call these only for a message that is going to be shown. */
#ifndef SF_RUNTIME_SERVER_REPORT_ADVICE_H
#define SF_RUNTIME_SERVER_REPORT_ADVICE_H

#include "runtime/server/stream/stream.h"

typedef struct {
    char text[400];
} sf_advice;

/** What one machine would like to hold in memory. */
typedef struct {
    uint64_t limit_bytes;   /* that it has */
    uint64_t wanted_bytes;  /* for its windows and batches */
    uint64_t batches_bytes; /* the batches' part of that */
    double lane_share;      /* of the lanes whose windows it holds, from 0 to 1 */
} sf_memory_need;

/** Say that the memory is too small for the windows. The text names a larger `memory` if this
 * machine can have it, and otherwise the `lanes` or `piece_size` that fit the limit. */
sf_advice sf_advise_on_memory(const sf_stream *stream, const sf_memory_need *need);

/** From about how many lanes a rank's batch comes. It is cheap. */
uint32_t sf_lanes_per_rank(const sf_stream *stream, const sf_split *split);

/** The `lanes` setting that lets each rank's batch come from nearly as many lanes as it can. */
typedef struct {
    uint32_t lanes;
    uint32_t lanes_per_rank;
    uint64_t memory_bytes; /* for each machine's windows */
} sf_full_mix;

sf_full_mix sf_find_full_mix(const sf_stream *stream, const sf_split *split, uint32_t machines);

/** If automatic lanes leave a rank's batch much narrower than it could be, fill `advice` and return
 * true. `machines` is 0 if it is unknown. It is cheap unless the batch is narrow. */
bool sf_advise_on_mixing(const sf_stream *stream, const sf_split *split, uint32_t machines,
                         sf_advice *advice);

#endif
