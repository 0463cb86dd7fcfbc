/* The footers and offset indexes of one dataset's Parquet files. Each is fetched when it is first
 * needed, and the least recently used are dropped when they take too much memory.
 *
 * Everything here runs on the reactor's thread. A function that returns int gives 0, a negative
 * cause with a failure that names the file, or SF_PENDING: call it again after the waker is called.
 * If the tenant skips damage, a file with a damaged footer has no rows. */
#ifndef SF_IO_PARQUET_FOOTERS_H
#define SF_IO_PARQUET_FOOTERS_H

#include "io/formats/parquet/footer.h"
#include "io/formats/parquet/runs.h"
#include "io/formats/sample_table.h"
#include "io/requests/request.h"

typedef struct sf_footers sf_footers;

/** All that this points to must outlive the footers. */
typedef struct {
    sf_shard *shards; /* pinned */
    uint32_t count;
    sf_parquet_selection selection;
    const char *requirement;  /* as in io/formats/fields.h */
    uint64_t max_bytes;       /* to keep in memory */
    const char *cache_folder; /* may be empty */
    uint64_t content_key;     /* tells rewritten files apart where their versions do not */
    sf_waker waker;
} sf_footers_plan;

/** Returns NULL if memory is short. */
sf_footers *sf_footers_open(const sf_footers_plan *plan);
/** Nothing may hold or await a footer any more. `footers` may be NULL. */
void sf_footers_close(sf_footers *footers);
const sf_footers_plan *sf_footers_plan_of(const sf_footers *footers);

/** Get a shard's footer. It is valid until the reactor's next callback, or while it is held. *file
 * is NULL if the footer is damaged, and that is skipped. */
int sf_footers_get(sf_footers *footers, uint32_t shard, const sf_parquet_file **file,
                   sf_failure *failure);
/** Whether a footer that has come lacks a required column. */
bool sf_footers_lack_field(const sf_footers *footers, uint32_t shard);
/** Keep a footer that sf_footers_get() has just given, until it is released. */
void sf_footers_hold(sf_footers *footers, uint32_t shard);
void sf_footers_release(sf_footers *footers, uint32_t shard);
/** Delete a shard's footer from the cache folder, because the file seems to contradict it. */
void sf_footers_distrust(const sf_footers *footers, uint32_t shard);

/** The rows of a window. */
typedef struct {
    uint64_t first_row, rows;
    bool lacks_field;         /* The file lacks a required column, so all of them are skipped. */
    const char *absent_field; /* a selected one that the file has no column for, or NULL */
    /* All that a table has apart from its samples: how many stored bytes the window stands for,
     * where the next one starts, and whether the footer was skipped as damaged. */
    sf_scan_result table;
} sf_row_window;

/** Find the window that `plan` describes, by its start, end, min_bytes and shard. */
int sf_footers_window(sf_footers *footers, const sf_scan_plan *plan, sf_row_window *window,
                      sf_failure *failure);
/** Find the run that has a row, which must exist. The piece from *position to the next byte has
 * that run, and perhaps others. */
int sf_footers_run_of(sf_footers *footers, uint32_t shard, uint64_t row, uint64_t *position,
                      sf_failure *failure);
/** Plan the slices of a window that has rows. The caller frees their items. */
int sf_footers_slices(sf_footers *footers, uint32_t shard, const sf_row_window *window,
                      sf_parquet_slices *slices, sf_failure *failure);

/** Has its waker called once, when some footer or offset index has come or failed. */
typedef struct {
    sf_link link; /* to stop waiting, remove it */
    sf_waker waker;
} sf_footer_waiter;

void sf_footers_await(sf_footers *footers, sf_footer_waiter *waiter);

#endif
