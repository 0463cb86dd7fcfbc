/* The windows of a source of Parquet: how many rows each has, and how much memory those take.
 *
 * A footer gives a window's count. With a filter, that takes the filter's columns too. Only if
 * damage is skipped does the count depend on all selected pages, and then a window has to be loaded
 * to be counted, as one of tar is. The spans are always known from this machine's own load alone.
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0, a negative
 * cause, or SF_PENDING: call it again after the dataset's waker is called. */
#ifndef SF_RUNTIME_SERVER_DATASET_PARQUET_WINDOWS_H
#define SF_RUNTIME_SERVER_DATASET_PARQUET_WINDOWS_H

#include "io/parquet/row_load.h"
#include "runtime/server/dataset/piece_counts.h"
#include "runtime/server/dataset/selection.h"

/** The owner sets the first three members and zeroes the rest. It must not be moved afterwards. */
typedef struct {
    sf_dataset *dataset;
    sf_piece_counts *counts;
    const sf_selection *selection;

    /* From the probes. */
    uint64_t unit_bytes; /* that a window has at least */
    double expansion;    /* the estimate of the selected columns' records, for each stored byte */
    struct {
        double rows, kept_bytes, filter_bytes, other_bytes, ranges, joins;
    } per_byte; /* of the files, as sf_parquet_file_measure() gives them; for forecasts */
    /* How the records' sizes have compared with their estimates: of late, and on the whole. */
    double recent_excess;
    uint64_t estimated_bytes, decoded_bytes;

    sf_link countings; /* of windows whose filter columns are being read, or could not be */
    uint32_t counting;
} sf_parquet_windows;

/** Probe a few footers, and fill `traits`, whose `sources` is set. */
int sf_parquet_windows_probe(sf_parquet_windows *windows, sf_data_traits *traits,
                             sf_failure *failure);
/** Cancel what is under way. Zeroed windows may be closed. */
void sf_parquet_windows_close(sf_parquet_windows *windows);

/** Whether every window can be counted without loading it. */
static inline bool sf_parquet_windows_count_themselves(const sf_parquet_windows *windows)
{
    return !sf_dataset_has_buckets(windows->dataset) &&
           (!windows->dataset->tenant.damages || windows->selection->bands);
}

/** Fill `table` without spans. This may also return SF_NEEDS_SCAN. */
int sf_parquet_windows_look_up(sf_parquet_windows *windows, const sf_window_query *query,
                               sf_scan_result *table, sf_failure *failure);

/** What to ask of the load of a window in this shard. */
sf_row_request sf_parquet_windows_request(const sf_parquet_windows *windows, uint32_t shard);

/** The room that a window of so many stored bytes typically takes. */
uint64_t sf_parquet_windows_typical_bytes(const sf_parquet_windows *windows, uint64_t stored_bytes);
/** The room to give a window. It is `typical_bytes` if that suits it, or if its footer is not here.
 */
uint64_t sf_parquet_windows_capacity(const sf_parquet_windows *windows, const sf_scan_plan *plan,
                                     uint64_t typical_bytes);
/** Check a window's load against the table that a look-up has given, or remember it if `known` is
 * NULL. The estimates of rooms learn from it. */
int sf_parquet_windows_add_load(sf_parquet_windows *windows, const sf_window_query *query,
                                const sf_scan_result *known, const sf_load_result *result,
                                sf_failure *failure);

#endif
