/* Walks from a borrowed batch to the others in its ring, without taking them.
 *
 * Each function turns *batch into a view of a neighbor. The walk must start at a batch that is
 * borrowed or claimed. A view of a later batch lasts as long as that one, and a view of an earlier
 * batch until the next is released. */
#ifndef SF_RUNTIME_CLIENT_RING_WALK_H
#define SF_RUNTIME_CLIENT_RING_WALK_H

#include "runtime/client/client.h"

typedef enum {
    SF_WALK_FOUND,
    SF_WALK_END,       /* of the epoch */
    SF_WALK_TIMEOUT,   /* call again */
    SF_WALK_ELSEWHERE, /* this ring cannot give the batch */
} sf_walk;

/** To the next batch, if it is there already. */
sf_walk sf_walk_forward(sf_borrowed *batch);
/** The same, but wait for it if memory allows. */
sf_walk sf_walk_await(sf_client *client, sf_borrowed *batch, uint32_t timeout_ms);
/** To the batch before, whose global batch has `samples`, if it has been kept. */
sf_walk sf_walk_back(sf_borrowed *batch, uint64_t samples);

/** Prepare for walks of so many steps each way, as far as memory allows: keep that many batches
 * after their release, and have the server set memory aside for them and as many ahead. */
void sf_walk_prepare(sf_client *client, uint32_t steps);

#endif
