/* Reads one leaf a row at a time. A row's levels and values are complete before anything uses them,
 * even if they span pages, so that writing a record never has to stop for input. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_LEAF_READER_H
#define SF_IO_FORMATS_PARQUET_PAGES_LEAF_READER_H

#include "io/formats/parquet/pages/page_reader.h"

typedef struct {
    /* The row has `count` pairs of levels, and a value for each pair that is fully defined. A leaf
     * outside of lists has one pair, and no repetition levels. */
    uint32_t count;
    sf_page_buffer repetitions, definitions;
    sf_leaf_values values;
    uint32_t next_level, next_value; /* for whoever walks over the row */

    bool is_whole; /* The row is complete. */
    /* Repetition levels that were read from the page in search of the row's end. */
    sf_page_buffer ahead;
    uint32_t ahead_at, ahead_end;
    sf_page_reader pages;
} sf_leaf_reader;

void sf_leaf_reader_init(sf_leaf_reader *reader, sf_page_context *context,
                         const sf_parquet_leaf *leaf, const sf_parquet_part *part);
void sf_leaf_reader_free(sf_leaf_reader *reader);

/** Go on with the row, or start the next one if it is whole. The call ends when the row is whole,
 * and also after it has read a page. The row may have at most max_count levels. Returns 0, or what
 * sf_page_reader_next() does. */
int sf_leaf_reader_advance(sf_leaf_reader *reader, const sf_leaf_input *input, uint32_t max_count,
                           sf_decode_need *need, sf_failure *failure);

#endif
