/* Decodes a page's values, in any encoding, into one form for each physical type: a byte for a
 * boolean, an sf_byte_array for a BYTE_ARRAY, and the stored bytes for the rest. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_ENCODINGS_H
#define SF_IO_FORMATS_PARQUET_PAGES_ENCODINGS_H

#include "io/formats/parquet/pages/integers.h"
#include "io/formats/parquet/pages/page_header.h"
#include "io/formats/parquet/pages/page_memory.h"
#include "io/formats/parquet/schema.h"

typedef struct {
    const uint8_t *data;
    uint64_t bytes;
} sf_byte_array;

/** Decoded values. A byte array borrows from its page or dictionary, except for the first `owned`,
 * whose bytes follow each other in `heap`. All zero is empty. */
typedef struct {
    sf_page_buffer items, heap;
    uint64_t count, owned, heap_bytes;
} sf_leaf_values;

typedef struct {
    const uint8_t *items;
    uint64_t count;
    sf_leaf_values decoded; /* holds the items if they cannot be read in place */
} sf_dictionary;

/** Reads the values of one leaf, a page at a time. It borrows the page. */
typedef struct {
    sf_page_memory *memory;
    sf_parquet_type type;
    uint32_t width; /* of one decoded value */
    sf_dictionary dictionary;

    sf_encoding encoding;
    bool is_started;
    const uint8_t *at, *end;
    sf_rle_reader rle;
    sf_delta_reader deltas, prefixes;
    uint64_t split_count, split_next; /* of the values of BYTE_STREAM_SPLIT */
    sf_page_buffer previous;          /* the latest value of DELTA_BYTE_ARRAY */
    uint64_t previous_bytes;
} sf_page_values;

static inline bool sf_encoding_has_dictionary(uint32_t encoding)
{
    return encoding == SF_ENCODING_PLAIN_DICTIONARY || encoding == SF_ENCODING_RLE_DICTIONARY;
}

/* The functions that return an int return 0 or a negative cause. */

void sf_page_values_init(sf_page_values *reader, const sf_parquet_leaf *leaf,
                         sf_page_memory *memory);
void sf_page_values_free(sf_page_values *reader);
/** Take the decompressed dictionary page, before any data page that uses it. The reader borrows it.
 */
int sf_page_values_set_dictionary(sf_page_values *reader, const sf_page_header *header,
                                  const uint8_t *data, uint64_t bytes, sf_failure *failure);
/** Go on with the values of a further page. */
int sf_page_values_open(sf_page_values *reader, uint32_t encoding, const uint8_t *data,
                        uint64_t bytes, sf_failure *failure);
/** Append the page's next values. */
int sf_page_values_read(sf_page_values *reader, uint64_t count, sf_leaf_values *values,
                        sf_failure *failure);

/** Copy the bytes that values borrow into their heap, so that their page can be replaced. */
int sf_leaf_values_detach(sf_leaf_values *values, const sf_page_values *reader,
                          sf_failure *failure);
/** Point the owned byte arrays into the heap. Call this once nothing more is appended. */
void sf_leaf_values_settle(sf_leaf_values *values);
void sf_leaf_values_free(sf_leaf_values *values, sf_page_memory *memory);

#endif
