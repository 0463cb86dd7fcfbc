/* The batches around a borrowed one, in which substitutes for its dropped samples are sought.
 *
 * The rank's nearest ones are in its ring, and cost nothing. Any other comes through a second
 * connection, so that the client itself never moves. One thread at a time. */
#ifndef SF_RUNTIME_CLIENT_NEIGHBORS_H
#define SF_RUNTIME_CLIENT_NEIGHBORS_H

#include "runtime/client/ring_walk.h"

/** All members but `client` start as zero. */
typedef struct {
    sf_client *client;
    sf_client *searcher;  /* from its first use on */
    sf_borrowed searched; /* the searcher's latest batch, if its connection is set */
    uint32_t depth;       /* the most steps that a search has gone */
    bool is_in_use;       /* the current batch has needed the searcher */
} sf_neighbors;

typedef struct {
    const sf_connection *connection; /* whose arena has the samples */
    const sf_descriptor *descriptors;
    uint32_t count;  /* 0 if the epoch has no such full step */
    bool is_lasting; /* It is valid while the origin is borrowed, and not just until the next call.
                      */
} sf_neighbor;

/** The batch of `rank` that comes `step` steps after `origin`, a batch of the client. Returns 0,
 * SF_CLIENT_TIMEOUT (call again) or a negative cause. */
int sf_neighbors_get(sf_neighbors *neighbors, const sf_borrowed *origin, int32_t step,
                     uint32_t rank, uint32_t timeout_ms, sf_neighbor *out, sf_failure *failure);

/** Note that a search has gone so many steps from its batch, so that the ring is ready for the
 * next. sf_neighbors_get() does this itself. */
void sf_neighbors_note_depth(sf_neighbors *neighbors, uint32_t steps);

/** Call this after each batch. The server keeps memory for the searcher's position as long as one
 * batch after another needs it, as an epoch's last few do. */
void sf_neighbors_end_batch(sf_neighbors *neighbors, bool ends_epoch);
/** Close the second connection. The next search that needs it opens another. */
void sf_neighbors_close(sf_neighbors *neighbors);

#endif
