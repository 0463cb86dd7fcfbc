/* Single values that can be compared: those of a sample, and the literals of a filter.
 * docs/filters.md has the rules. Any thread may call these functions. */
#ifndef SF_IO_FORMATS_VALUES_SCALAR_H
#define SF_IO_FORMATS_VALUES_SCALAR_H

#include "io/formats/values/value.h"

#define SF_MAX_DECIMAL_DIGITS 80 /* 256 bits give at most 77 */
#define SF_DAY_SECONDS 86400
#define SF_NANOSECONDS 1000000000

typedef enum {
    SF_SCALAR_NONE, /* a list, a struct or a map */
    SF_SCALAR_BOOL,
    SF_SCALAR_INTEGER,
    SF_SCALAR_FLOAT,
    SF_SCALAR_DECIMAL,
    SF_SCALAR_TEXT,
    SF_SCALAR_BYTES,
    SF_SCALAR_DATE,
    SF_SCALAR_LOCAL_TIMESTAMP,
    SF_SCALAR_ZONED_TIMESTAMP,
    SF_SCALAR_TIME,
    SF_SCALAR_DURATION,
} sf_scalar_type;

typedef struct {
    sf_scalar_type type;
    /* A boolean, an integer or a float. It is also the nearest double to a decimal. */
    long double number;
    /* Text, bytes, or a decimal's digits without leading and trailing zeros. They are borrowed. */
    const char *data;
    size_t bytes;
    bool is_negative; /* of a decimal, whose value is its digits times ten to the `exponent` */
    int64_t exponent;
    int64_t seconds; /* of the types of time */
    uint32_t nanoseconds;
} sf_scalar;

/** Room for the digits of a scalar. */
typedef struct {
    char text[SF_MAX_DECIMAL_DIGITS];
} sf_digits;

/** The scalar of a value that is not null. It points into `value` or `digits`. */
sf_scalar sf_scalar_of(const sf_packed_value *value, sf_digits *digits);
/** The decimal with these digits, of which there may be any number. It points into them. */
sf_scalar sf_scalar_decimal(bool is_negative, const char *digits, size_t count, int64_t exponent);

static inline bool sf_scalar_is_number(const sf_scalar *scalar)
{
    return scalar->type >= SF_SCALAR_INTEGER && scalar->type <= SF_SCALAR_DECIMAL;
}

bool sf_scalar_is_nan(const sf_scalar *scalar);
bool sf_scalar_types_match(sf_scalar_type a, sf_scalar_type b);
/** Compare scalars whose types match, as strcmp() does. A NaN equals a NaN, and is greater than all
 * other numbers. */
int sf_scalar_compare(const sf_scalar *a, const sf_scalar *b);

/** A type's name for messages, with its article. */
const char *sf_scalar_type_name(sf_scalar_type type);

#endif
