/* Serves single rows of a Parquet dataset. A row cannot be read without the rest of its pages, so
 * its whole run is decoded into a spool, and the latest runs are kept for their other rows.
 * Everything here runs on the reactor's thread. */
#ifndef SF_IO_PARQUET_RUN_CACHE_H
#define SF_IO_PARQUET_RUN_CACHE_H

#include "io/parquet/footers.h"
#include "io/shard/spool.h"

typedef struct sf_run_cache sf_run_cache;

/** The footers must outlive the cache. Returns NULL if memory is short. */
sf_run_cache *sf_run_cache_open(sf_footers *footers);
/** `cache` may be NULL. */
void sf_run_cache_close(sf_run_cache *cache);

/** Find the record of a row that exists, whatever the filter says of it. *range is in *spool, which
 * is borrowed, and valid until the reactor's next callback. Returns 0, a negative cause, or
 * SF_PENDING: call it again after the footers' waker is called. */
int sf_run_cache_locate(sf_run_cache *cache, uint32_t shard, uint64_t row, sf_spool **spool,
                        sf_range *range, sf_failure *failure);

#endif
