/* The windows that a stream's feeds share. A window has a table of its samples, which the order
 * needs, and may have their bytes in the arena. Bytes can be evicted at any time: a sample
 * without them is fetched when it falls due. */
#ifndef SF_RUNTIME_STORE_H
#define SF_RUNTIME_STORE_H

#include "io/load.h"
#include "runtime/arena.h"
#include "sampler/order.h"

#define SF_STORE_BUCKETS 4096

typedef struct sf_store sf_store;

typedef struct sf_window {
    sf_link link;        /* in the store's list of held windows, or of orphans */
    sf_link bucket_link; /* unless it failed */
    sf_store *store;
    uint32_t shard;
    uint64_t start;
    uint32_t holders;

    bool scanned;
    sf_scan_result table;
    bool failed;
    sf_failure *failure; /* NULL if memory was short for it too */

    sf_load *load;
    sf_range room;   /* in the arena, which starts with the byte at `start` */
    uint64_t filled; /* of the room */
    bool evicted;    /* and not fetched again since */
    uint32_t worth;  /* for the budget, while it chooses what to evict */
} sf_window;

/** How to read a window. */
typedef struct {
    sf_scan_plan scan;
    uint64_t bytes;    /* to ask for at first */
    uint64_t capacity; /* to reserve */
} sf_window_shape;

/** Set the first group, then call sf_store_init(). */
struct sf_store {
    sf_arena *arena;
    sf_source *sources;
    const sf_order *order;
    const char *requirement;
    uint64_t storage_window_bytes; /* for storage order, where the size changes nothing */
    uint64_t hop_bytes;
    void (*changed)(sf_store *store);  /* a load has ended */
    uint64_t seen_bytes, seen_samples; /* both > 0; their ratio is the mean size of a sample */

    uint64_t seen_skipped; /* of seen_samples */
    uint32_t windows, loading;
    bool saw_failure;
    sf_link held, orphans;
    sf_link buckets[SF_STORE_BUCKETS];
};

void sf_store_init(sf_store *store);
/** Free the windows that nobody holds. */
void sf_store_drop_orphans(sf_store *store);

static inline uint64_t sf_store_sample_bytes(const sf_store *store)
{
    return store->seen_bytes / store->seen_samples;
}

/** The window at `offset` in a piece. */
sf_window_shape sf_store_shape(const sf_store *store, const sf_piece *piece, uint64_t offset);
/** The capacity of a typical window. */
uint64_t sf_store_typical_bytes(const sf_store *store);

/** Returns the window without holding it, or NULL. */
sf_window *sf_store_find(sf_store *store, uint32_t shard, uint64_t start);

/** Start loading a new window, which takes over `room`. With an empty room it only gets its table.
 * Returns it as an orphan, or NULL if memory is short. */
sf_window *sf_store_load(sf_store *store, uint32_t shard, const sf_window_shape *shape,
                         sf_range room, uint64_t deadline_ms);

void sf_window_hold(sf_window *window);
/** Without holders a window becomes an orphan, and can still be found. */
void sf_window_release(sf_window *window);
/** Free an orphan. */
void sf_window_drop(sf_window *window);

/** Give up the bytes of a window that is not loading. */
void sf_window_evict(sf_window *window);
/** The size of the room that sf_window_refill() needs. */
uint64_t sf_window_extent(const sf_window *window);
/** Fetch an evicted window's bytes again, into `room`, which it takes over. */
void sf_window_refill(sf_window *window, sf_range room, uint64_t deadline_ms);

#endif
