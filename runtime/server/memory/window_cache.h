/* The windows that a stream's consumers share.
 *
 * A window has a table of its samples, which the order needs, and may have their bytes in the
 * arena. The bytes can be evicted at any time, and a sample without bytes is then fetched when it
 * is due. The bytes of a window of Parquet are its rows' records, which only a scan can make, so
 * those that are not in the arena are always in a spool. A window is identified by a piece and an
 * offset in that piece. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_MEMORY_WINDOW_CACHE_H
#define SF_RUNTIME_SERVER_MEMORY_WINDOW_CACHE_H

#include "io/parquet/row_load.h"
#include "io/shard/window_load.h"
#include "runtime/server/dataset/mix_source.h"
#include "runtime/server/memory/arena.h"
#include "runtime/server/memory/kept_samples.h"

#define SF_WINDOW_CACHE_BUCKETS 4096

typedef struct sf_window_cache sf_window_cache;

/* A scanned window goes from SCANNING to SCANNED or FAILED. A window that was looked up starts as
 * COUNTED, and becomes LOCATED when its spans are first needed. If nobody knows those, it is
 * scanned after all, and stays COUNTED meanwhile. Without an index, a LOCATED window's bytes are
 * checked when they are loaded, and it becomes SCANNED or FAILED. */
typedef enum {
    SF_WINDOW_SCANNING,
    SF_WINDOW_SCANNED, /* the table is complete, and the samples' headers have been checked */
    SF_WINDOW_FAILED,  /* `failure` says why */
    SF_WINDOW_COUNTED, /* the table has the count, but no spans */
    SF_WINDOW_LOCATED, /* the table is complete, but the shard has not been scanned */
} sf_window_table_state;

/*  UNFETCHED ──► LOADING ──► RESIDENT ──► EVICTED ──► LOADING again
 *      ▲            └──────► BYPASSED
 *      └─────────────────────── RESIDENT, if only later passes need it */
typedef enum {
    SF_BYTES_UNFETCHED, /* the count is known, and the bytes are yet to be loaded */
    SF_BYTES_LOADING,   /* `load` is under way; a scan that has no room keeps no bytes */
    SF_BYTES_RESIDENT,  /* the first `filled` bytes are in `room` */
    SF_BYTES_EVICTED,
    SF_BYTES_BYPASSED, /* it had no room, no samples or a failed load, and is not loaded again */
} sf_window_bytes_state;

typedef struct sf_window {
    sf_link link;        /* in the cache's `held` or `unreferenced` */
    sf_link bucket_link; /* in the cache's hash table, unless the window has failed */
    sf_window_cache *window_cache;
    sf_mix_source *source;
    sf_piece piece;
    uint64_t start;  /* in the shard: the window's cut, or its first sample's header */
    uint64_t origin; /* in the shard: where the spans count from, and the room starts */
    uint32_t holders;
    sf_link queued; /* set by lanes/lanes.c: its places in the lanes' queues */

    sf_window_table_state table_state;
    sf_scan_result table;
    const sf_failure *failure;

    sf_window_bytes_state bytes_state;
    sf_load *load;
    sf_row_load *row_load; /* in its place, for Parquet */
    uint64_t load_started_ms;
    sf_range room; /* in the arena */
    uint64_t filled;
    sf_spool *spool; /* of a compressed shard or Parquet, for the bytes that the room lacks */

    /* Set by lanes/round_filter.c: its samples' bands, in the order that the key gives. */
    uint16_t *bands;
    uint64_t bands_key;

    /* Only with buckets, and by slot. They are allocated when they are first needed. */
    uint8_t *buckets;
    sf_kept_sample **kept;

    uint32_t eviction_cost; /* set by stream/eviction.c while it chooses */

    /* Set by lanes/peers.c. */
    uint64_t published_ms; /* when its table last went to the peers, or 0 */
    bool peer_lacks_spans; /* its table has come without them, so waiting is of no use */
} sf_window;

/** Is told of each load that has succeeded, if `loaded` is set. */
typedef struct {
    void (*loaded)(void *owner, sf_window *window, bool is_scan);
    void *owner;
} sf_load_observer;

struct sf_window_cache {
    sf_arena *arena;    /* owned by the stream */
    uint64_t hop_bytes; /* the size of each read of a scan that has no room */
    sf_waker waker;     /* called when a load has ended */
    sf_load_observer observer;

    /* Set after any failed read. The shards may have changed, so the next pump closes the stream
     * to new consumers. */
    bool retire_stream;

    bool keeps_spent; /* windows keep their bytes for the next pass; set by the read-ahead */

    sf_kept_samples kept;

    uint32_t windows, loading;
    sf_link held, unreferenced;
    sf_link buckets[SF_WINDOW_CACHE_BUCKETS];
};

/** Prepare a zeroed cache. Its owner sets arena, hop_bytes and waker before the first load. */
void sf_window_cache_init(sf_window_cache *window_cache);
/** Free the windows that nobody holds. */
void sf_window_cache_drop_unreferenced(sf_window_cache *window_cache);

/** Returns the window without holding it, or NULL if it is not in the cache. */
sf_window *sf_window_cache_find(sf_window_cache *window_cache, const sf_mix_source *source,
                                const sf_piece *piece, uint64_t offset);

/** Add an unreferenced window without bytes, whose count the source knows. Returns
 * 0, SF_PENDING, SF_NEEDS_SCAN or a negative cause, and sets *out only for 0. */
int sf_window_cache_look_up(sf_window_cache *window_cache, sf_mix_source *source,
                            const sf_piece *piece, uint64_t offset, sf_window **out,
                            sf_failure *failure);

/** Add an unreferenced window, and start to scan it. It takes over `room`; if that is empty, the
 * window only gets its table. Returns NULL, having released the room, if memory is short. */
sf_window *sf_window_cache_scan(sf_window_cache *window_cache, sf_mix_source *source,
                                const sf_piece *piece, uint64_t offset, sf_range room,
                                uint64_t deadline_ms);

/** Whether table.count is known. */
static inline bool sf_window_has_count(const sf_window *window)
{
    return window->table_state != SF_WINDOW_SCANNING && window->table_state != SF_WINDOW_FAILED;
}

/** Whether the table was looked up, and the samples have not been checked since. */
static inline bool sf_window_is_looked_up(const sf_window *window)
{
    return window->table_state == SF_WINDOW_COUNTED || window->table_state == SF_WINDOW_LOCATED;
}

/** Whether the spans are from an earlier scan or a peer, and the server has to check the samples
 * when their bytes arrive. Those of an index are left to the client. */
static inline bool sf_window_needs_check(const sf_window *window)
{
    return window->table_state == SF_WINDOW_LOCATED &&
           !sf_piece_counts_index(&window->source->counts);
}

/** Whether the window has samples whose bytes are yet to be loaded. */
static inline bool sf_window_is_unfetched(const sf_window *window)
{
    return window->bytes_state == SF_BYTES_UNFETCHED;
}

/** Whether sf_window_refill() may be called. */
static inline bool sf_window_can_refill(const sf_window *window)
{
    return window->bytes_state == SF_BYTES_UNFETCHED || window->bytes_state == SF_BYTES_EVICTED;
}

static inline bool sf_window_is_parquet(const sf_window *window)
{
    return sf_mix_source_is_parquet(window->source);
}

/** Whether a sample can be fetched without decoding all that lies before it in the shard. */
static inline bool sf_window_allows_single_samples(const sf_window *window)
{
    const sf_shard *shard = &window->source->dataset->shard_files[window->piece.shard];
    return !sf_window_is_parquet(window) && !shard->decoded_bytes &&
           !sf_shard_is_compressed(shard) &&
           !sf_discovery_needs_whole_shards(&window->source->dataset->discovery);
}

/** Make sure that a window with a count has its spans. Returns 0, SF_PENDING, a negative cause, or
 * SF_NEEDS_SCAN if only sf_window_rescan() or a peer can tell them. */
int sf_window_tabulate(sf_window *window, sf_failure *failure);
/** The window's shape for a scan. */
static inline sf_window_shape sf_window_shape_of(const sf_window *window)
{
    return sf_mix_source_shape(window->source, &window->piece, window->start - window->piece.start);
}
/** The size of the room for sf_window_rescan(). */
static inline uint64_t sf_window_scan_room_bytes(const sf_window *window)
{
    return sf_mix_source_room_bytes(window->source, &window->piece,
                                    window->start - window->piece.start);
}
/** Start to scan a window for which sf_window_tabulate() needs that. It takes over `room`, which
 * may be empty. The window fails if the scan contradicts its count. */
void sf_window_rescan(sf_window *window, sf_range room, uint64_t deadline_ms);

/** Whether the sample in `slot` is known from an index, and another should start right after it.
 * The client then checks that one's header, since no scan has. */
bool sf_window_is_followed(const sf_window *window, uint64_t slot);

/** The buckets of a counted window's samples, by slot. Returns NULL if memory is short. */
const uint8_t *sf_window_buckets(sf_window *window);
/** Hold a copy of a sample. Returns NULL if its bytes are not here, or there is no room. */
sf_kept_sample *sf_window_keep_sample(sf_window *window, uint32_t slot);

void sf_window_hold(sf_window *window);
/** A window that loses its last holder can still be found, until it is dropped. */
void sf_window_release(sf_window *window);
/** Give up the bytes of a window that only later passes need, so that they do not take the room
 * of the read-ahead. This does nothing where they could not be fetched again by themselves. */
void sf_window_unload(sf_window *window);
/** Free a window that nobody holds, and cancel its load. */
void sf_window_drop(sf_window *window);

/** The spool through which to read bytes that are not in the window's room. The window must have
 * its spans, and keeps the spool. Returns NULL if the shard has them as they are, or if memory is
 * short. */
sf_spool *sf_window_spool(sf_window *window);
/** Whether evicting the window would copy its bytes into a new spool. */
bool sf_window_needs_spool(const sf_window *window);

/** Release the bytes of a resident window. */
void sf_window_evict(sf_window *window);
/** The size of the room for sf_window_refill(). The window must have its spans. */
uint64_t sf_window_room_bytes(const sf_window *window);
/** Start to load an unfetched or evicted window into `room`, which it takes over. */
void sf_window_refill(sf_window *window, sf_range room, uint64_t deadline_ms);

#endif
