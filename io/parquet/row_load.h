/* Loads a window of a Parquet file: it fetches the wanted columns' pages, and has the CPU pool
 * decode them into records. Call these functions on the reactor's thread.
 *
 * The records go into a buffer. If they do not fit, all of them also go into a spool. The pages are
 * fetched some row groups at a time, and a very large group is streamed, so the heap memory that a
 * load takes is bounded by the size of single pages. */
#ifndef SF_IO_PARQUET_ROW_LOAD_H
#define SF_IO_PARQUET_ROW_LOAD_H

#include "io/parquet/footers.h"
#include "io/parquet/row_work.h"
#include "io/shard/window_load.h"

typedef struct sf_row_load sf_row_load;

typedef struct {
    sf_footers *footers;
    sf_scan_plan window; /* as for sf_footers_window(); the spans count from its start */
    sf_row_request request;
    uint8_t *buffer; /* aligned to SF_VALUE_ALIGNMENT */
    uint64_t capacity;
    uint64_t deadline_ms;
    /* If reloaded_bytes is not 0, the load only copies so many from this spool of an earlier one.
     */
    sf_spool *spool;
    uint64_t reloaded_bytes;
    /** As for sf_load_plan. All rows that are not kept count as skipped. */
    void (*done)(void *owner, const sf_load_result *result, const sf_failure *failure);
    void *owner;
} sf_row_load_plan;

/** Start a load. The buffer must stay valid until it ends. Returns NULL if memory is short. */
sf_row_load *sf_row_load_start(const sf_row_load_plan *plan);
/** Cancel and free a load whose `done` has not run. It may be NULL. */
void sf_row_load_cancel(sf_row_load *load);

#endif
