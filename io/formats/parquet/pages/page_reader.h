/* Walks over the pages of one leaf: it checks and decompresses each, and loads the dictionary. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_PAGE_READER_H
#define SF_IO_FORMATS_PARQUET_PAGES_PAGE_READER_H

#include "io/formats/parquet/pages/encodings.h"
#include "io/formats/parquet/pages/page_codecs.h"

/** What the leaves of one decoder share. */
typedef struct {
    sf_page_memory memory;
    sf_page_codecs codecs;
    uint64_t page_bytes; /* of all pages so far, decompressed */
} sf_page_context;

typedef struct {
    sf_page_context *context;
    const sf_parquet_leaf *leaf;
    const sf_parquet_part *part;
    uint64_t next_offset;
    uint64_t values_seen;
    bool has_dictionary;
    sf_page_buffer page_buffer, dictionary_buffer;

    /* The current data page. Its reader takes levels and values from it, and lowers `left`. */
    uint64_t offset; /* for messages; after a failure, that of the page which caused it */
    uint32_t left;   /* of its values, with the nulls */
    sf_rle_reader repetitions, definitions;
    sf_page_values values;
} sf_page_reader;

void sf_page_reader_init(sf_page_reader *reader, sf_page_context *context,
                         const sf_parquet_leaf *leaf, const sf_parquet_part *part);
void sf_page_reader_free(sf_page_reader *reader);

bool sf_page_reader_has_next(const sf_page_reader *reader);
/** Give up the current page, and read one more. If that has no values or is a dictionary, `left`
 * stays 0. Returns 0, SF_DECODE_NEED_INPUT with all of `need` but its leaf, or a negative cause. */
int sf_page_reader_next(sf_page_reader *reader, const sf_leaf_input *input, sf_decode_need *need,
                        sf_failure *failure);

#endif
