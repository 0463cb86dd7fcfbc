/* Decodes the rows of one slice of a Parquet file into records. It does no I/O: the caller shows it
 * the file's bytes, and gives it the memory for the records.
 *
 * A decoder streams. For each leaf it holds one page, one dictionary and the values of one row.
 * Pages without compression are read where they lie. Any thread may use a decoder, one at a time.
 */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_ROW_DECODER_H
#define SF_IO_FORMATS_PARQUET_PAGES_ROW_DECODER_H

#include "io/formats/parquet/pages/page_source.h"
#include "io/formats/parquet/schema.h"
#include "io/formats/parquet/slice.h"
#include "io/formats/values/filter.h"

/** All that this points to must outlive the decoder. */
typedef struct {
    const sf_parquet_schema *schema;
    const sf_parquet_slice *slice;
    const sf_filter *filter; /* may be NULL */
    /* The decoder reads only the filter's columns, and writes no records. */
    bool only_filter_columns;
    /** If set, this is asked once about each row, in order and before the filter. A row for which
     * it returns false is left out. Rows are numbered within the file. */
    bool (*wants_row)(void *owner, uint64_t row);
    /** If set, this is told of each row that is kept, once its record is in the output. It returns
     * false if memory is short. record_bytes is 0 with only_filter_columns. */
    bool (*keep_row)(void *owner, uint64_t row, uint64_t record_bytes, uint8_t bucket);
    void *owner;
    sf_page_allocator allocator;
} sf_parquet_decoding;

/** Memory for records. `data` and `bytes` are multiples of SF_VALUE_ALIGNMENT. The decoder appends
 * whole records at `bytes` and advances it. It may overwrite anything between that and `capacity`.
 */
typedef struct {
    uint8_t *data;
    uint64_t bytes, capacity;
} sf_record_buffer;

typedef struct sf_parquet_decoder sf_parquet_decoder;

/** Returns NULL if memory is short. */
sf_parquet_decoder *sf_parquet_decoder_open(const sf_parquet_decoding *decoding);
/** Gives all buffers back to the allocator. The decoder may be NULL. */
void sf_parquet_decoder_close(sf_parquet_decoder *decoder);

/** Decode further rows. `inputs` has an entry for each leaf of the schema, whose views may start
 * empty. A view that is not empty must stay the same from call to call, until the decoder asks for
 * that view again or is closed. The output may change between calls.
 *
 * Returns an sf_decode_result, or a negative cause after which the decoder can only be closed. A
 * failure names the column and the page's offset, or the row, but not the file. A damaged page has
 * SF_CLASS_DAMAGE. What passes a limit or is not supported is SF_CAUSE_DATA without that class. */
int sf_parquet_decode(sf_parquet_decoder *decoder, const sf_leaf_input *inputs,
                      sf_record_buffer *output, sf_decode_need *need, sf_failure *failure);

/** How many of the slice's rows are done with, whether or not they were kept. */
uint64_t sf_parquet_decoder_rows_done(const sf_parquet_decoder *decoder);

#endif
