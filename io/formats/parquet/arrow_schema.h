/* Reads what Parquet's own types cannot say from the Arrow schema that many writers add to a
 * footer: that an integer is a duration, and a timestamp's time zone. Any thread may call this. */
#ifndef SF_IO_FORMATS_PARQUET_ARROW_SCHEMA_H
#define SF_IO_FORMATS_PARQUET_ARROW_SCHEMA_H

#include "io/formats/parquet/thrift.h"

#define SF_ARROW_SCHEMA_KEY "ARROW:schema"

typedef struct {
    sf_thrift_text zone; /* of a timestamp: printable ASCII, or empty */
    bool is_duration;
    uint8_t decimals; /* of a duration's seconds */
} sf_arrow_leaf;

/** Describe the file's `count` leaves from the value of SF_ARROW_SCHEMA_KEY. All are zero if that
 * is no Arrow schema with so many leaves, since the values can be read without it. The caller
 * frees the result, which also holds the zones. Returns NULL if memory is short. */
sf_arrow_leaf *sf_arrow_schema_leaves(sf_thrift_text base64, uint32_t count);

#endif
