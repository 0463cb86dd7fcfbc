/* The tables of one source's windows, as far as this machine knows them. A table depends only on
 * the data and on how it is cut, so it holds for every pass, seed and job.
 *
 * Counts are kept for good, at about 4 bytes a piece. Spans take 1 to 3 bytes a sample, so above
 * a limit the oldest are dropped. Memory is allocated as tables arrive. A store does no I/O. One
 * thread at a time may use it, or any number of them while it is frozen. */
#ifndef SF_RUNTIME_SERVER_DATASET_TABLE_STORE_H
#define SF_RUNTIME_SERVER_DATASET_TABLE_STORE_H

#include "runtime/server/dataset/table_record.h"
#include "sampler/order.h"

/** Names a window of a source. */
typedef struct {
    uint32_t shard;
    /* In a dataset that is cut, the piece's index in the shard. In a whole shard, the window's
     * offset in the format's units. */
    uint64_t place;
} sf_window_id;

/** What the windows of a pass add up to. */
typedef struct {
    uint64_t kept, skipped; /* samples */
    bool is_damaged;
} sf_pass_totals;

typedef struct {
    /* The owner sets these, and zeroes all other members. */
    const sf_order *order;
    uint64_t window_units; /* about the size of a whole shard's windows */
    uint64_t max_span_bytes;

    bool is_frozen; /* the owner sets it to refuse all changes */

    uint64_t counted_pieces; /* pieces of which every window is known */
    sf_pass_totals totals;   /* of a pass, once the store is complete */
    uint64_t span_bytes;
    uint64_t spanless_windows;

    struct sf_table_group **groups; /* a hash table */
    size_t group_count, slot_count, next_to_trim;
    uint64_t *uncounted_places; /* for whole shards: each one's first window that is unknown */
} sf_table_store;

/** Forget all tables and free their memory. The store can be used again. */
void sf_table_store_clear(sf_table_store *store);

/** Whether the count of every window of a pass is known. That stays so. */
static inline bool sf_table_store_is_complete(const sf_table_store *store)
{
    return store->order && store->counted_pieces == store->order->pieces;
}

/** Returns false if the window is unknown. The record's spans are valid until the next change. */
bool sf_table_store_find(const sf_table_store *store, sf_window_id id, sf_table_record *record);

typedef enum {
    SF_TABLE_ADDED,       /* the window, or its spans, were unknown */
    SF_TABLE_KNOWN,       /* the record agrees with the known one, and adds nothing */
    SF_TABLE_CONTRADICTS, /* it disagrees with the known one, which stays */
    SF_TABLE_REFUSED,     /* it cannot be of this source, memory is short or the store is frozen */
} sf_table_outcome;

/** Copy a record, which may come from outside, into the store. */
sf_table_outcome sf_table_store_add(sf_table_store *store, sf_window_id id,
                                    const sf_table_record *record);

/** Write a window's id, and read it back. */
void sf_window_id_encode(sf_encoder *encoder, sf_window_id id);
sf_window_id sf_window_id_decode(sf_decoder *decoder);

/** Write the id and the record of each known window. */
void sf_table_store_encode(const sf_table_store *store, sf_encoder *encoder);
/** Add all the windows that are left in `decoder`. Returns false at the first that is malformed or
 * not new, and keeps those before it. */
bool sf_table_store_decode(sf_table_store *store, sf_decoder *decoder);

#endif
