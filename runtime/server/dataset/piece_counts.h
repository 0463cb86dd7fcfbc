/* Provides what the order needs to know of each window of a piece: how many samples it has. To
 * deliver those samples, the server also needs their spans, which say where they lie.
 *
 * By default both come from a scan, which has to read the window. An index knows both beforehand,
 * and may take over at any time. Every provider gives the answer that a scan would, so the choice
 * changes the cost and never the order. Everything here runs on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_DATASET_PIECE_COUNTS_H
#define SF_RUNTIME_SERVER_DATASET_PIECE_COUNTS_H

#include "runtime/server/dataset/index_reader.h"

/** The provider does not know this window, so the caller has to scan it. */
enum {
    SF_NEEDS_SCAN = SF_PENDING + 1
};

typedef struct {
    const sf_order *order; /* the same in every query */
    const sf_piece *piece;
    const sf_scan_plan *plan; /* the window, as it would be scanned */
} sf_window_query;

typedef struct {
    bool knows_counts; /* the order can pass over a window without reading it */
    bool knows_spans;  /* a sample can be fetched without reading its window; needs knows_counts */
    /** Fill `table`. If `origin` is not NULL, also fill its spans, which count from *origin and
     * which the caller frees. Returns 0, SF_PENDING, SF_NEEDS_SCAN or a negative cause. */
    int (*look_up)(void *context, const sf_window_query *query, sf_scan_result *table,
                   uint64_t *origin, sf_failure *failure);
    void *context;
} sf_piece_counts;

/** Leaves every window to a scan, whose result is kept in the window cache. */
sf_piece_counts sf_piece_counts_from_scans(void);
/** Answers from an index, which must outlive the provider. */
sf_piece_counts sf_piece_counts_from_index(sf_index_reader *index_reader);

#endif
