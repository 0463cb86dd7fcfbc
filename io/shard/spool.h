/* Disk space that takes bytes which can only be had in their order, so that they can be read
 * in any order and nothing stays open waiting for a consumer. */
#ifndef SF_IO_SHARD_SPOOL_H
#define SF_IO_SHARD_SPOOL_H

#include "io/requests/pool.h"

typedef struct sf_spool sf_spool;

/* Each has one holder, and starts to fill at its first read. They return NULL if memory is short.
 */

/** Of all that is stored, from one request. */
sf_spool *sf_spool_open_stored(sf_shard *shard);
/** Of a compressed shard's tar from `start` on. It fills up to `goal`, or as far as it is read. */
sf_spool *sf_spool_open_decoded(sf_shard *shard, uint64_t start, uint64_t goal);

/** Give a new spool its first bytes. If they cannot be written, they are decoded again. */
void sf_spool_seed(sf_spool *spool, const uint8_t *data, uint64_t bytes);

/** Past the end it gets fewer bytes. A NULL spool fails the request. */
void sf_spool_read(sf_spool *spool, sf_request *request);

/** Let go of a spool, if there is one, and clear the pointer. Reads under way still finish. */
void sf_spool_disown(sf_spool **spool);

/** If nobody holds the source, drop its own spools, unless the tenant may keep them. */
void sf_spools_tidy(sf_shard *shard);

#endif
