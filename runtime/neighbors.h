/* The batches around a borrowed one, in which substitutes for its dropped samples are sought.
 *
 * The rank's next few are in its ring anyway, and cost nothing. Any other comes through a second
 * connection, so that the client itself never moves. One thread at a time. */
#ifndef SF_RUNTIME_NEIGHBORS_H
#define SF_RUNTIME_NEIGHBORS_H

#include "runtime/client.h"

/** Zero it and set `client`. */
typedef struct {
    sf_client *client;
    sf_client *searcher;  /* from its first use on */
    sf_borrowed searched; /* the searcher's latest batch, if its connection is set */
} sf_neighbors;

typedef struct {
    const sf_connection *connection; /* whose arena has the samples */
    const sf_descriptor *descriptors;
    uint32_t count;  /* 0 if the epoch has no such full step */
    bool is_lasting; /* it stays valid while the origin is borrowed, and not just until the next
                        call */
} sf_neighbor;

/** The batch of `rank` that comes `step` steps after `origin`, a batch of the client. Returns 0,
 * SF_CLIENT_TIMEOUT (call again) or a negative cause. */
int sf_neighbors_get(sf_neighbors *neighbors, const sf_borrowed *origin, int32_t step,
                     uint32_t rank, uint32_t timeout_ms, sf_neighbor *out, sf_failure *failure);

/** Call this after a search, or the server keeps memory for the place at which it ended. */
void sf_neighbors_rest(sf_neighbors *neighbors);
/** Leave the server, until a search needs it again. */
void sf_neighbors_close(sf_neighbors *neighbors);

#endif
