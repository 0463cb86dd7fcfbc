#include "io/parquet/run_cache.h"

#include "io/parquet/row_load.h"
#include "io/shard/layer.h"

/* These limits give way to runs that were asked for within the last second, since a batch needs all
 * of its runs at once. */
#define MAX_SPOOLED_BYTES (512 * SF_MIB)
enum {
    MAX_RUNS = 1024,
    IN_USE_MS = 1000,
};

enum {
    MAX_LOADS = 64,
    BUCKETS = 1024,
};

typedef struct {
    sf_link link;        /* in `runs`, by last use */
    sf_link bucket_link; /* in the hash table */
    sf_run_cache *cache;
    uint32_t shard;
    uint64_t position, first_row;
    uint64_t used_ms;
    sf_row_load *load;
    sf_failure *failure; /* If there is neither this nor a load or a spool, memory was short. */
    sf_scan_result table;
    sf_spool *spool;
    uint64_t bytes;
} run;

struct sf_run_cache {
    sf_footers *footers;
    uint64_t bytes;
    uint32_t count, loading;
    sf_link runs, buckets[BUCKETS];
};

sf_run_cache *sf_run_cache_open(sf_footers *footers)
{
    sf_run_cache *cache = calloc(1, sizeof *cache);
    if (!cache)
        return NULL;
    cache->footers = footers;
    sf_list_init(&cache->runs);
    for (size_t i = 0; i < BUCKETS; i++)
        sf_list_init(&cache->buckets[i]);
    return cache;
}

static void drop(run *own)
{
    sf_run_cache *cache = own->cache;
    cache->bytes -= own->bytes;
    cache->count--;
    cache->loading -= own->load != NULL;
    sf_link_remove(&own->link);
    sf_link_remove(&own->bucket_link);
    sf_row_load_cancel(own->load);
    sf_spool_disown(&own->spool);
    free(own->table.spans);
    free(own->failure);
    free(own);
}

void sf_run_cache_close(sf_run_cache *cache)
{
    if (!cache)
        return;
    SF_LIST_EACH(run, own, &cache->runs)
        drop(own);
    free(cache);
}

static void make_room(sf_run_cache *cache, uint64_t now_ms)
{
    SF_LIST_EACH(run, own, &cache->runs) {
        if ((cache->bytes <= MAX_SPOOLED_BYTES && cache->count < MAX_RUNS) ||
            own->used_ms + IN_USE_MS > now_ms)
            return;
        drop(own);
    }
}

static void on_loaded(void *owner, const sf_load_result *result, const sf_failure *failure)
{
    run *own = owner;
    own->load = NULL;
    own->cache->loading--;
    if (!failure) {
        own->table = result->scan;
        own->spool = result->spool;
        own->bytes = (uint64_t)own->table.spans[own->table.count - 1].end * own->table.unit_bytes;
        own->cache->bytes += own->bytes;
    } else if ((own->failure = malloc(sizeof *failure))) {
        *own->failure = *failure;
    }
    sf_wake(sf_footers_plan_of(own->cache->footers)->waker);
}

static int start(sf_run_cache *cache, uint32_t shard, uint64_t position, sf_link *bucket,
                 sf_failure *failure)
{
    const sf_scan_plan plan = {.start = position, .end = position + 1, .shard = shard};
    sf_row_window window;
    int rc = cache->loading < MAX_LOADS ? sf_footers_window(cache->footers, &plan, &window, failure)
                                        : SF_PENDING;
    if (rc != 0)
        return rc;
    uint64_t now_ms = sf_reactor_now_ms(
        sf_pool_reactor(sf_footers_plan_of(cache->footers)->shards->tenant->pool));
    make_room(cache, now_ms);
    run *own = malloc(sizeof *own);
    if (!own)
        return sf_fail_memory(failure);
    *own = (run){.cache = cache,
                 .shard = shard,
                 .position = position,
                 .first_row = window.first_row,
                 .used_ms = now_ms};
    sf_list_append(&cache->runs, &own->link);
    sf_list_append(bucket, &own->bucket_link);
    cache->count++;
    own->load = sf_row_load_start(&(sf_row_load_plan){.footers = cache->footers,
                                                      .window = plan,
                                                      .deadline_ms = now_ms,
                                                      .done = on_loaded,
                                                      .owner = own});
    cache->loading += own->load != NULL;
    return own->load ? SF_PENDING : sf_fail_memory(failure);
}

static int use(run *own, uint64_t row, sf_spool **spool, sf_range *range, sf_failure *failure)
{
    sf_run_cache *cache = own->cache;
    own->used_ms = sf_now_ms();
    sf_link_remove(&own->link);
    sf_list_append(&cache->runs, &own->link);
    if (own->load)
        return SF_PENDING;
    if (own->failure) {
        *failure = *own->failure;
        return failure->cause;
    }
    if (!own->spool)
        return sf_fail_memory(failure);
    *spool = own->spool;
    *range = sf_scan_range(&own->table, row - own->first_row, own->position);
    return 0;
}

int sf_run_cache_locate(sf_run_cache *cache, uint32_t shard, uint64_t row, sf_spool **spool,
                        sf_range *range, sf_failure *failure)
{
    uint64_t position;
    int rc = sf_footers_run_of(cache->footers, shard, row, &position, failure);
    if (rc != 0)
        return rc;
    uint64_t hash = sf_hash_number(sf_hash_number(SF_HASH_START, shard), position);
    sf_link *bucket = &cache->buckets[hash % BUCKETS];
    for (sf_link *link = bucket->next; link != bucket; link = link->next) {
        run *own = SF_CONTAINER(link, run, bucket_link);
        if (own->shard == shard && own->position == position)
            return use(own, row, spool, range, failure);
    }
    return start(cache, shard, position, bucket, failure);
}
