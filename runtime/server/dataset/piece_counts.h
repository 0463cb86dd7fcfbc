/* Provides what the order needs to know of each window of a source: how many samples it has. To
 * deliver those samples, the server also needs their spans, which say where they lie.
 *
 * An index knows both beforehand, and may take over at any time. Without one, a window is known
 * once this machine or a peer has scanned it, in this run or in one that the cache remembers. All
 * of them give the answer that a scan would, so the choice changes the cost and never the order.
 * Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_PIECE_COUNTS_H
#define SF_RUNTIME_SERVER_DATASET_PIECE_COUNTS_H

#include "runtime/server/dataset/dataset.h"
#include "runtime/server/dataset/table_cache.h"

/* What the spans of all of a stream's sources may take. It is enough for 30 million samples. */
#define SF_MAX_SPAN_BYTES (64 * SF_MIB)

/** What was asked for is not known, so the window has to be scanned. */
enum {
    SF_NEEDS_SCAN = SF_PENDING + 1
};

typedef struct {
    const sf_piece *piece;
    const sf_scan_plan *plan; /* the window, as it would be scanned */
} sf_window_query;

typedef struct {
    sf_dataset *dataset; /* NULL until it is open */
    const sf_order *order;
    uint64_t key; /* a hash of all that its tables depend on, which is the same on every machine */
    bool has_versions;   /* all shards have one, so that the key tells changed shards apart */
    bool are_in_footers; /* Parquet's own counts serve, or the filter's columns do */
    sf_table_store store;
    sf_table_cache table_cache;
} sf_piece_counts;

/** Open zeroed counts, which must not be moved afterwards. The dataset must have its fingerprints,
 * and the order must be open. window_bytes is the usual size of a whole shard's windows, and
 * `sources` is how many share the memory for spans. Returns 0, or SF_PENDING while the cache is
 * read: call it again after the dataset's waker is called. */
int sf_piece_counts_open(sf_piece_counts *counts, sf_dataset *dataset, const sf_order *order,
                         uint64_t window_bytes, uint32_t sources);
/** Close them before their dataset and order. Zeroed counts may be closed. */
void sf_piece_counts_close(sf_piece_counts *counts);

/** The index that tells the open counts, or NULL. */
static inline sf_index_reader *sf_piece_counts_index(const sf_piece_counts *counts)
{
    return sf_dataset_has_buckets(counts->dataset) ? NULL : counts->dataset->index_reader;
}

/** Whether the counts are open, and come from scans, by this machine or by others. */
static inline bool sf_piece_counts_need_scans(const sf_piece_counts *counts)
{
    return counts->dataset && !sf_piece_counts_index(counts) && !counts->are_in_footers;
}

/** Whether the order can pass over any window without reading it. Once true, it stays so. */
static inline bool sf_piece_counts_know_all(const sf_piece_counts *counts)
{
    return counts->dataset &&
           (!sf_piece_counts_need_scans(counts) || sf_table_store_is_complete(&counts->store));
}

/** Whether any sample can be fetched without reading its window. */
static inline bool sf_piece_counts_know_spans(const sf_piece_counts *counts)
{
    return sf_piece_counts_know_all(counts) && !counts->dataset->parquet.footers &&
           (sf_piece_counts_index(counts) || counts->store.spanless_windows == 0);
}

/** The samples of a pass according to the tables, or 0 if those do not tell. */
static inline uint64_t sf_piece_counts_pass_samples(const sf_piece_counts *counts)
{
    return sf_table_store_is_complete(&counts->store) ? counts->store.totals.kept : 0;
}

/** Fill `table`. If `origin` is not NULL, also fill its spans, which count from *origin and which
 * the caller frees. Returns 0, SF_PENDING, SF_NEEDS_SCAN or a negative cause. */
int sf_piece_counts_look_up(sf_piece_counts *counts, const sf_window_query *query,
                            sf_scan_result *table, uint64_t *origin, sf_failure *failure);

/** The id of the window that starts at `start` in a piece's shard. */
sf_window_id sf_piece_counts_id(const sf_piece_counts *counts, const sf_piece *piece,
                                uint64_t start);
/** The piece of the window with this id, and its offset there. Returns false if the source can have
 * no such window. */
bool sf_piece_counts_locate(const sf_piece_counts *counts, sf_window_id id, sf_piece *piece,
                            uint64_t *offset);

/** A window's table for a peer. Returns false unless it is known now. The record's spans lie in the
 * store or in `spans`, which must be empty. */
bool sf_piece_counts_export(sf_piece_counts *counts, const sf_window_query *query,
                            sf_table_record *record, sf_encoder *spans);

/** Remember a table from a peer. */
sf_table_outcome sf_piece_counts_add(sf_piece_counts *counts, sf_window_id id,
                                     const sf_table_record *record);
/** Remember the result of a scan. Returns 0, or fails as the next function does if the table
 * contradicts a known one. */
int sf_piece_counts_add_scan(sf_piece_counts *counts, const sf_window_query *query,
                             const sf_scan_result *table, bool is_damaged, sf_failure *failure);
/** Delete what the cache has of the source, and keep nothing more there. */
void sf_piece_counts_distrust(sf_piece_counts *counts);
/** Distrust the counts, because the bytes at `offset` in a shard contradict a known table. Fills in
 * the failure, and returns its cause. */
int sf_piece_counts_fail_stale(sf_piece_counts *counts, uint32_t shard, uint64_t offset,
                               sf_failure *failure);
/** Check that the bytes for which a table promises a sample are one, and otherwise fail as above.
 * The client would find a stale table too, but it cannot make the cache forget one. */
int sf_piece_counts_check_sample(sf_piece_counts *counts, uint32_t shard, sf_view sample,
                                 sf_failure *failure);

#endif
