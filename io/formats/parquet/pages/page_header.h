/* The header that precedes each page. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_PAGE_HEADER_H
#define SF_IO_FORMATS_PARQUET_PAGES_PAGE_HEADER_H

#include "io/formats/parquet/thrift.h"

/** The kinds of page, with the format's numbers. Readers are meant to pass over any other. */
typedef enum {
    SF_PAGE_DATA = 0,
    SF_PAGE_DICTIONARY = 2,
    SF_PAGE_DATA_V2 = 3,
} sf_page_kind;

/** The encodings, with the format's numbers. */
typedef enum {
    SF_ENCODING_PLAIN = 0,
    SF_ENCODING_PLAIN_DICTIONARY = 2,
    SF_ENCODING_RLE = 3,
    SF_ENCODING_BIT_PACKED = 4,
    SF_ENCODING_DELTA_BINARY_PACKED = 5,
    SF_ENCODING_DELTA_LENGTH_BYTE_ARRAY = 6,
    SF_ENCODING_DELTA_BYTE_ARRAY = 7,
    SF_ENCODING_RLE_DICTIONARY = 8,
    SF_ENCODING_BYTE_STREAM_SPLIT = 9,
    SF_ENCODING_ALP = 10, /* is not supported */
} sf_encoding;

typedef struct {
    uint32_t kind;
    uint32_t header_bytes;
    uint32_t stored_bytes, decoded_bytes; /* of what follows the header */
    uint32_t crc;
    bool has_crc;
    bool is_compressed; /* Only a v2 page can say that it is not. */
    uint32_t values;    /* with the nulls */
    uint32_t encoding;
    uint32_t repetition_encoding, definition_encoding; /* of a v1 page */
    uint32_t repetition_bytes, definition_bytes;       /* of a v2 page */
} sf_page_header;

/** Parse the header at the start of `data`. No size or count in the result exceeds INT32_MAX. */
sf_thrift_error sf_page_header_parse(const uint8_t *data, uint32_t bytes, sf_page_header *header);

#endif
