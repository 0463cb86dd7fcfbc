/* Scans many shards at once through the request pool, and makes their tables. Call these functions
 * on the reactor's thread, where the callbacks also run. */
#ifndef SF_IO_INDEX_INDEXER_H
#define SF_IO_INDEX_INDEXER_H

#include "io/formats/values/filter.h"
#include "io/index/index_file.h"

typedef struct sf_indexer sf_indexer;

typedef struct {
    sf_shard *shards;
    uint32_t count;
    /** Whether to scan a shard. If this is NULL, all are scanned. */
    bool (*wanted)(void *owner, uint32_t shard);
    /** Receives a shard's table, and must free it. A negative result stops the indexer. */
    int (*made)(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                sf_failure *failure);
    void *owner;
    sf_waker ended;
    /** Is told of a shard that cannot be scanned, and the other scans go on. If this is NULL, such
     * a shard stops the indexer. */
    void (*failed)(void *owner, uint32_t shard, const sf_failure *failure);
    /* Put each shard's fingerprint in its entry. An index that users keep needs that, because it is
     * used without the shards' present versions. */
    bool records_content;
    const sf_filter *filter; /* whose outcome the tables record, or NULL */
} sf_indexer_plan;

/** Start scanning. The shards and the filter must outlive the indexer. Returns NULL if memory is
 * short. */
sf_indexer *sf_indexer_start(const sf_indexer_plan *plan);
/** Returns 0, SF_PENDING or a negative cause. */
int sf_indexer_status(const sf_indexer *indexer, sf_failure *failure);
/** How far the scans have come, in bytes of the shards. */
uint64_t sf_indexer_progress(const sf_indexer *indexer);
/** Cancel the scans and free the indexer, which may be NULL. */
void sf_indexer_close(sf_indexer *indexer);

#endif
