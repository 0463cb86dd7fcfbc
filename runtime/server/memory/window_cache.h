/* The windows that a stream's feeds share. A window has a table of its samples, which the order
 * needs, and may have their bytes in the arena. Bytes can be evicted at any time: a sample
 * without them is fetched when it falls due. */
#ifndef SF_RUNTIME_SERVER_MEMORY_WINDOW_CACHE_H
#define SF_RUNTIME_SERVER_MEMORY_WINDOW_CACHE_H

#include "io/shard/window_load.h"
#include "runtime/server/dataset/mix_source.h"
#include "runtime/server/memory/arena.h"

#define SF_WINDOW_CACHE_BUCKETS 4096

typedef struct sf_window_cache sf_window_cache;

typedef struct sf_window {
    sf_link link;        /* in the store's list of held windows, or of orphans */
    sf_link bucket_link; /* unless it failed */
    sf_window_cache *window_cache;
    sf_mix_source *source;
    sf_piece piece;
    uint64_t start;  /* in the shard: its cut, or its first sample's header */
    uint64_t origin; /* of its spans and its room */
    uint32_t holders;

    bool counted; /* table.count is known */
    bool indexed; /* its table is from the catalog, and has spans only once they are needed */
    sf_scan_result table;
    bool failed;
    sf_failure *failure; /* NULL if memory was short for it too */

    sf_load *load;
    sf_range room;   /* in the arena, which starts with the byte at `origin` */
    uint64_t filled; /* of the room */
    sf_spool *spool; /* of a compressed shard, for the bytes that the room lacks */
    bool evicted;    /* or indexed, and not fetched since */
    bool filled_once;
    uint32_t eviction_cost; /* set by stream/eviction.c while it chooses */
} sf_window;

/** Set the first group, then call sf_window_cache_init(). */
struct sf_window_cache {
    sf_arena *arena;
    uint64_t hop_bytes;
    sf_waker waker; /* when a load has ended */

    uint32_t windows, loading;
    bool retire_stream;
    sf_link held, unreferenced;
    sf_link buckets[SF_WINDOW_CACHE_BUCKETS];
};

void sf_window_cache_init(sf_window_cache *window_cache);
/** Free the windows that nobody holds. */
void sf_window_cache_drop_unreferenced(sf_window_cache *window_cache);

/* A window is named by a piece and an offset in it. */

/** Returns the window without holding it, or NULL. */
sf_window *sf_window_cache_find(sf_window_cache *window_cache, const sf_mix_source *source,
                                const sf_piece *piece, uint64_t offset);

/** Start scanning a new window, which takes over `room`. With an empty room it only gets its table.
 * Returns it as an orphan, or NULL if memory is short. */
sf_window *sf_window_cache_scan(sf_window_cache *window_cache, sf_mix_source *source,
                                const sf_piece *piece, uint64_t offset, sf_range room,
                                uint64_t deadline_ms);

/** Make a new window from the catalog, as an orphan without bytes. Returns 0, SF_PENDING or a
 * negative cause. */
int sf_window_cache_look_up(sf_window_cache *window_cache, sf_mix_source *source,
                            const sf_piece *piece, uint64_t offset, sf_window **out,
                            sf_failure *failure);
/** Make sure that a counted window has its spans. Returns likewise. */
int sf_window_tabulate(sf_window *window, sf_failure *failure);

/** Whether it is indexed, has samples, and has never had their bytes. */
static inline bool sf_window_is_hollow(const sf_window *window)
{
    return window->indexed && !window->filled_once && window->table.count > 0;
}

/** Whether a sample is known only from an index, which has another right after it. */
bool sf_window_is_followed(const sf_window *window, uint64_t slot);

void sf_window_hold(sf_window *window);
/** Without holders a window becomes an orphan, and can still be found. */
void sf_window_release(sf_window *window);
/** Free an orphan. */
void sf_window_drop(sf_window *window);

/** What to read a window's bytes through, if they are not in its room. It needs the spans. NULL for
 * a plain shard, or if memory is short. */
sf_spool *sf_window_spool(sf_window *window);

/** Give up the bytes of a window that is not loading. */
void sf_window_evict(sf_window *window);
/** The size of the room for sf_window_refill(). It needs the spans. */
uint64_t sf_window_room_bytes(const sf_window *window);
/** Fetch an evicted window's bytes again, into `room`, which it takes over. */
void sf_window_refill(sf_window *window, sf_range room, uint64_t deadline_ms);

#endif
