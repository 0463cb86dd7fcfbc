/* Scans many shards at once through the pool, and makes their tables. */
#ifndef SF_IO_INDEX_INDEXER_H
#define SF_IO_INDEX_INDEXER_H

#include "io/index/index_file.h"

typedef struct sf_indexer sf_indexer;

typedef struct {
    sf_shard *shards;
    uint32_t count;
    /** Whether to scan a shard. NULL: all. */
    bool (*wanted)(void *owner, uint32_t shard);
    /** Takes over the table, which is from malloc. A failure stops the indexer. */
    int (*made)(void *owner, uint32_t shard, const sf_index_entry *entry, uint8_t *table,
                sf_failure *failure);
    void *owner;
    sf_waker ended;
    /** Hears of a shard that cannot be scanned, and the others go on. NULL: that stops them. */
    void (*failed)(void *owner, uint32_t shard, const sf_failure *failure);
    bool records_content; /* in the entries, as an index that outlives the shards' pins needs */
} sf_indexer_plan;

/** Returns NULL if memory is short. */
sf_indexer *sf_indexer_start(const sf_indexer_plan *plan);
/** Returns 0, SF_PENDING or a negative cause. */
int sf_indexer_status(const sf_indexer *indexer, sf_failure *failure);
/** How far the scans have come, in bytes of the shards. */
uint64_t sf_indexer_progress(const sf_indexer *indexer);
/** Cancels what is under way. Takes NULL. */
void sf_indexer_close(sf_indexer *indexer);

#endif
