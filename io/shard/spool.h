/* A spool stores on disk what can only be read from its start: a pipe, a download without ranges,
 * or a decoder's output. Its bytes can then be read in any order, and no connection or command
 * waits for a trainer. Call these functions on the reactor's thread. */
#ifndef SF_IO_SHARD_SPOOL_H
#define SF_IO_SHARD_SPOOL_H

#include "io/requests/pool.h"

typedef struct sf_spool sf_spool;

/* The caller owns a new spool until sf_spool_disown(). A spool starts to fill from `next` at its
 * first read. These return NULL if memory is short. */

/** A spool of all the shard's stored bytes, which come from one request. */
sf_spool *sf_spool_open_stored(sf_shard *shard, sf_reader *next);
/** A spool of the decoded bytes from `start` on. It fills up to `goal`, or further if it is read
 * there. */
sf_spool *sf_spool_open_decoded(sf_shard *shard, uint64_t start, uint64_t goal, sf_reader *next);

/** A spool of the bytes that its owner writes, the first of which has the offset `start`. */
sf_spool *sf_spool_open_written(sf_shard *shard, uint64_t start);
/** Append to such a spool. Returns 0, or the negative cause of an earlier write, with which reads
 * fail too.
 */
int sf_spool_write(sf_spool *spool, const uint8_t *data, uint64_t bytes, sf_failure *failure);

/** Give a new spool its first bytes. */
void sf_spool_seed(sf_spool *spool, const uint8_t *data, uint64_t bytes);

/** Read from a spool. A request that passes the end gets fewer bytes. If `spool` is NULL, the
 * request fails with "out of memory". */
void sf_spool_read(sf_spool *spool, sf_request *request);

/** Become a further owner of a spool, which may be NULL, and return it. A request needs that for
 * its decode.spool, because it may have to wait before it reaches the spool. */
sf_spool *sf_spool_share(sf_spool *spool);
/** Give up *spool, which may be NULL, and clear the pointer. Reads under way still finish. */
void sf_spool_disown(sf_spool **spool);

/** If nobody holds the shard, drop its spools, unless they fit the tenant's limit for idle ones. */
void sf_spools_tidy(sf_shard *shard);

#endif
