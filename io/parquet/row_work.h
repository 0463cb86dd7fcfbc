/* The part of a load that runs on the CPU pool: it decodes the slices whose pages have come, and
 * lists the rows that are kept. One thread at a time may use it. */
#ifndef SF_IO_PARQUET_ROW_WORK_H
#define SF_IO_PARQUET_ROW_WORK_H

#include "io/formats/parquet/pages/row_decoder.h"
#include "io/formats/sample_table.h"
#include "io/parquet/range_reads.h"

#include <stdatomic.h>

typedef enum {
    SF_ROWS_DECODE, /* Write the rows' records, and list their spans. */
    SF_ROWS_FILTER, /* Count the rows that the filter keeps, from its columns alone. */
    SF_ROWS_CHECK,  /* Count those that are also undamaged, which takes all selected columns. */
} sf_row_purpose;

/** Which rows are wanted, and for what. All that this points to must outlive the load. */
typedef struct {
    sf_row_purpose purpose;
    const sf_filter *filter; /* may be NULL */
    bool skips_damage;
    /** If set, only the rows of the file for which this returns true are wanted. Any thread may
     * call it. */
    bool (*wants_row)(const void *context, uint64_t row);
    const void *context;
    uint8_t *kept_rows; /* if set, bit n is set for each row n of the file that is kept */
} sf_row_request;

typedef struct {
    /* The load sets these between runs. */
    const sf_row_request *request;
    const sf_parquet_schema *schema;
    const sf_parquet_slice *slice, *end; /* the current one, and the first that is not fetched */
    const sf_range_reads *reads;         /* of those slices */
    sf_leaf_input *inputs;               /* by leaf; a run fills them when it starts a slice */
    sf_record_buffer output;
    uint64_t output_offset; /* of that buffer, among the window's records */
    atomic_bool is_cancelled;

    /* The results so far. The load frees the table's spans. */
    sf_scan_result table;
    sf_failure first_damage; /* that has been skipped; its cause is 0 if there was none */

    /* Why the latest run has stopped: SF_DECODE_DONE at `end`, a need or a negative cause. */
    int outcome;
    sf_decode_need need;
    sf_failure failure;

    sf_parquet_decoding decoding;
    sf_parquet_decoder *decoder; /* of the current slice, or NULL */
    uint32_t count_before_slice;
    uint64_t record_offset; /* of the next record */
    size_t span_capacity;
} sf_row_work;

/** Whether the request needs a leaf's pages. */
bool sf_row_request_reads(const sf_row_request *request, const sf_parquet_leaf *leaf);
/** Whether it wants any of a slice's rows. */
bool sf_row_request_wants(const sf_row_request *request, const sf_parquet_slice *slice);

/** Decode until there is an outcome, or the work is cancelled. */
void sf_row_work_run(sf_row_work *work);
/** Free the decoder. */
void sf_row_work_close(sf_row_work *work);

#endif
