/* Which rows of a Parquet file a window has, and which bytes those take. docs/order.md is the
 * specification.
 *
 * A run is a row group, or one page's rows of a group that is split. Each run has a position below
 * the file's size, and positions rise with the rows. A window has the runs whose positions lie in a
 * range, so its rows are consecutive:
 *
 *     groups      |     0     |     1     |  2, split into pages  |
 *     positions         x           x       x   x   x   x   x   x
 *     cuts        |               |               |               |
 *
 * These functions only read their arguments. Those that take a `need` return 0, or
 * SF_PARQUET_NEED_INDEX: fetch need->range, give it to sf_parquet_indexes_add() and call again. */
#ifndef SF_IO_FORMATS_PARQUET_RUNS_H
#define SF_IO_FORMATS_PARQUET_RUNS_H

#include "io/formats/parquet/offset_index.h"
#include "io/formats/parquet/slice.h"

enum {
    SF_PARQUET_NEED_INDEX = 1
};

typedef struct {
    uint64_t first_row, rows; /* a piece may have no rows */
    uint64_t next_start;      /* the offset of the next window, or the file's size after the last */
} sf_parquet_window;

/** The window of the piece between two cuts. */
int sf_parquet_window_between(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                              uint64_t start, uint64_t end, sf_parquet_window *window,
                              sf_parquet_need *need);
/** The window at `offset` of a file that is read whole, which has at least one run if any is left.
 * It ends at the first further run that lies min_bytes or more after `offset`. */
int sf_parquet_window_from(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                           uint64_t offset, uint64_t min_bytes, sf_parquet_window *window,
                           sf_parquet_need *need);
/** The run that has `row` < file->rows, as a window of its own, and its position. */
int sf_parquet_run_of(const sf_parquet_file *file, const sf_parquet_indexes *indexes, uint64_t row,
                      sf_parquet_window *run, uint64_t *position, sf_parquet_need *need);

/** Slices in the sequence of their rows. They borrow nothing, and free(items) frees them all. */
typedef struct {
    sf_parquet_slice *items;
    uint32_t count;
} sf_parquet_slices;

/** One slice for each row group that has any of these rows of the file, which need not be whole
 * runs. This may also return SF_CAUSE_SYSTEM. */
int sf_parquet_slices_plan(const sf_parquet_file *file, const sf_parquet_indexes *indexes,
                           uint64_t first_row, uint64_t rows, sf_parquet_slices *slices,
                           sf_parquet_need *need, sf_failure *failure);

#endif
