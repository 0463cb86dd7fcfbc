/* An element of a footer's schema as it is written, and the values that a leaf of it has. These
 * functions are pure. */
#ifndef SF_IO_FORMATS_PARQUET_ELEMENT_H
#define SF_IO_FORMATS_PARQUET_ELEMENT_H

#include "io/formats/parquet/schema.h"
#include "io/formats/parquet/thrift.h"

typedef enum {
    SF_PARQUET_REQUIRED,
    SF_PARQUET_OPTIONAL,
    SF_PARQUET_REPEATED,
} sf_parquet_repetition;

/** The logical types that change how values are read, with the format's numbers. */
typedef enum {
    SF_LOGICAL_NONE = 0,
    SF_LOGICAL_STRING = 1,
    SF_LOGICAL_MAP = 2,
    SF_LOGICAL_LIST = 3,
    SF_LOGICAL_DECIMAL = 5,
    SF_LOGICAL_DATE = 6,
    SF_LOGICAL_TIME = 7,
    SF_LOGICAL_TIMESTAMP = 8,
    SF_LOGICAL_INTEGER = 10,
    SF_LOGICAL_NULL = 11,
    SF_LOGICAL_JSON = 12,
    SF_LOGICAL_UUID = 14,
    SF_LOGICAL_FLOAT16 = 15,
    SF_LOGICAL_VARIANT = 16,
} sf_logical_type;

typedef struct {
    int32_t type;     /* an sf_logical_type, or a number that this reader does not know */
    int64_t scale;    /* of a decimal */
    uint8_t decimals; /* of the seconds of a time or a timestamp */
    uint8_t bits;     /* of an integer */
    bool is_signed, is_utc;
} sf_parquet_annotation;

typedef struct {
    sf_thrift_text name;
    uint64_t children, type, fixed_bytes;
    uint64_t repetition; /* an sf_parquet_repetition */
    bool is_leaf;
    sf_parquet_annotation logical; /* the older "converted type" is translated into this */
} sf_parquet_element;

/** Read a SchemaElement, which borrows the reader's bytes. */
sf_parquet_element sf_parquet_element_read(sf_thrift *reader);

/** Set a leaf's type, fixed_bytes, kind, detail, scale and element. An annotation that does not
 * suit the physical type is ignored. Returns false if the element is of no valid type. */
bool sf_parquet_element_describe(const sf_parquet_element *element, sf_parquet_leaf *leaf);

#endif
