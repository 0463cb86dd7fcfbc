/* Typed values in one contiguous form. Parquet's rows are decoded into it, JSON is parsed into it,
 * and filters and clients read it. It lives only in memory, so it is no stored format.
 *
 * A value is a head of 8 bytes, then a payload, then zeros up to a multiple of 8 bytes. Values are
 * aligned to 8 bytes. Any thread may call these functions. */
#ifndef SF_IO_FORMATS_VALUES_VALUE_H
#define SF_IO_FORMATS_VALUES_VALUE_H

#include "io/base/base.h"

#define SF_VALUE_ALIGNMENT 8
#define SF_MAX_VALUE_BYTES SF_GIB /* of a whole row */
#define SF_MAX_VALUE_DEPTH 64     /* of lists, structs and maps within each other */

/** Each type's comment gives its payload. */
typedef enum {
    SF_VALUE_NULL,     /* none */
    SF_VALUE_BOOL,     /* none; `detail` is 0 or 1 */
    SF_VALUE_INT,      /* an int64_t */
    SF_VALUE_UINT,     /* a uint64_t */
    SF_VALUE_FLOAT,    /* a double */
    SF_VALUE_BYTES,    /* the bytes */
    SF_VALUE_TEXT,     /* UTF-8 that has been checked, and is not terminated */
    SF_VALUE_MEDIA,    /* the bytes of an image, a sound or a video, in a file's format */
    SF_VALUE_LIST,     /* its items */
    SF_VALUE_ARRAY,    /* a list of numbers without nulls, packed; `detail` is an sf_element */
    SF_VALUE_STRUCT,   /* for each member, a TEXT with its name and then its value */
    SF_VALUE_MAP,      /* for each entry, its key and then its value */
    SF_VALUE_DATE,     /* an int64_t of days since 1970 */
    SF_VALUE_TIME,     /* an int64_t since midnight; `detail` is 0, 3, 6 or 9 decimals of seconds */
    SF_VALUE_DURATION, /* an int64_t, with `detail` as for a time */
    SF_VALUE_TIMESTAMP, /* the same since 1970, and then the name of its time zone, if it has one */
    SF_VALUE_DECIMAL,   /* an integer in big-endian two's complement; `scale` gives its decimals */
    SF_VALUE_UUID,      /* 16 bytes */
    SF_VALUE_BIG_INT,   /* the decimal text of an integer that 64 bits cannot hold */
} sf_value_kind;

typedef enum {
    SF_ELEMENT_INT8,
    SF_ELEMENT_INT16,
    SF_ELEMENT_INT32,
    SF_ELEMENT_INT64,
    SF_ELEMENT_UINT8,
    SF_ELEMENT_UINT16,
    SF_ELEMENT_UINT32,
    SF_ELEMENT_UINT64,
    SF_ELEMENT_FLOAT16,
    SF_ELEMENT_FLOAT32,
    SF_ELEMENT_FLOAT64,
} sf_element;

typedef struct {
    uint8_t kind; /* an sf_value_kind */
    uint8_t detail;
    int16_t scale;
    uint32_t bytes; /* of the payload, without the zeros after it */
} sf_packed_value;

static inline const uint8_t *sf_packed_payload(const sf_packed_value *value)
{
    return (const uint8_t *)(value + 1);
}

/** The size of the whole value, and so the distance to the next one. */
static inline uint64_t sf_packed_bytes(const sf_packed_value *value)
{
    return sizeof *value + sf_round_up(value->bytes, SF_VALUE_ALIGNMENT);
}

static inline const sf_packed_value *sf_packed_next(const sf_packed_value *value)
{
    return value + sf_packed_bytes(value) / SF_VALUE_ALIGNMENT; /* the size of a head */
}

/** The head of a record, which is how a row of a Parquet file lies in the arena. The members of the
 * struct follow it, and are the sample's fields. */
typedef struct {
    uint64_t row; /* in its file */
    sf_packed_value fields;
} sf_record;

static inline uint64_t sf_record_bytes(const sf_record *record)
{
    return sizeof record->row + sf_packed_bytes(&record->fields);
}

#endif
