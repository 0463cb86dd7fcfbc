/* Tells a replica from a change, when a shard comes with another ETag but the same size.
 *
 * A comparison reads the start, the middle and the end of the shard over and over, on new
 * connections, until it has each of them under both ETags. If the pinned ETag never comes back, or
 * the bytes differ, the shard has changed. Call these functions on the reactor's thread. */
#ifndef SF_IO_REQUESTS_REPLICAS_H
#define SF_IO_REQUESTS_REPLICAS_H

#include "io/requests/request.h"

typedef struct sf_comparison sf_comparison;

/** Start to compare `tag` with the pinned version of the request's shard, which must have no other
 * comparison under way. `submit` is the pool's. `done` runs once, from the reactor, after the
 * comparison has freed itself; `failure` is that of a read, or NULL. The shard's `replicas` then
 * has the verdict, unless `tag` has not come again. Returns NULL if memory is short. */
sf_comparison *sf_comparison_start(sf_request *request, uint64_t tag, sf_reader *submit,
                                   void (*done)(sf_request *request, const sf_failure *failure));
/** Cancel and free a comparison whose `done` has not run. It may be NULL. */
void sf_comparison_cancel(sf_comparison *comparison);

#endif
