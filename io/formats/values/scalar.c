#include "io/formats/values/scalar.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

_Static_assert(LDBL_MANT_DIG >= 64, "a long double must hold any integer of 64 bits exactly");

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

enum {
    MAX_DECIMAL_BYTES = 32,
};

sf_scalar sf_scalar_decimal(bool is_negative, const char *digits, size_t count, int64_t exponent)
{
    for (; count > 0 && *digits == '0'; count--)
        digits++;
    for (; count > 0 && digits[count - 1] == '0'; count--)
        exponent++;
    /* The text has no decimal point, so the locale does not matter. */
    size_t shown = sf_min(count, SF_MAX_DECIMAL_DIGITS);
    char text[SF_MAX_DECIMAL_DIGITS + 32];
    snprintf(text, sizeof text, "%s0%.*se%" PRId64, is_negative ? "-" : "", (int)shown, digits,
             exponent + (int64_t)(count - shown));
    return (sf_scalar){.type = SF_SCALAR_DECIMAL,
                       .number = strtod(text, NULL),
                       .data = digits,
                       .bytes = count,
                       .is_negative = is_negative && count > 0,
                       .exponent = count > 0 ? exponent : 0};
}

/* Divide a big-endian number by ten in place, and return the remainder. */
static unsigned divide_by_ten(uint8_t *number, size_t bytes)
{
    unsigned rest = 0;
    for (size_t i = 0; i < bytes; i++) {
        rest = rest << 8 | number[i];
        number[i] = (uint8_t)(rest / 10);
        rest %= 10;
    }
    return rest;
}

static sf_scalar from_decimal(const sf_packed_value *value, sf_digits *digits)
{
    /* Any bytes before the last 32 only repeat the sign. */
    size_t bytes = sf_min(value->bytes, MAX_DECIMAL_BYTES);
    uint8_t magnitude[MAX_DECIMAL_BYTES];
    memcpy(magnitude, sf_packed_payload(value) + value->bytes - bytes, bytes);
    bool is_negative = bytes > 0 && *sf_packed_payload(value) >= 0x80;
    unsigned carry = 1;
    for (size_t i = bytes; is_negative && i-- > 0; carry >>= 8) {
        carry += (uint8_t)~magnitude[i];
        magnitude[i] = (uint8_t)carry;
    }
    char *end = digits->text + sizeof digits->text;
    char *first = end;
    for (size_t zeros = 0; zeros < bytes;) {
        if (magnitude[zeros] == 0)
            zeros++;
        else
            *--first = (char)('0' + divide_by_ten(magnitude + zeros, bytes - zeros));
    }
    return sf_scalar_decimal(is_negative, first, (size_t)(end - first), -value->scale);
}

static int64_t signed_of(const sf_packed_value *value)
{
    int64_t number;
    memcpy(&number, sf_packed_payload(value), sizeof number);
    return number;
}

static sf_scalar from_ticks(sf_scalar_type type, const sf_packed_value *value)
{
    int64_t per_second = 1;
    for (unsigned i = 0; i < value->detail; i++)
        per_second *= 10;
    int64_t ticks = signed_of(value);
    int64_t rest = ticks % per_second;
    return (sf_scalar){.type = type,
                       .seconds = ticks / per_second - (rest < 0),
                       .nanoseconds = (uint32_t)((rest < 0 ? rest + per_second : rest) *
                                                 (SF_NANOSECONDS / per_second))};
}

sf_scalar sf_scalar_of(const sf_packed_value *value, sf_digits *digits)
{
    const char *payload = (const char *)sf_packed_payload(value);
    double real;
    switch (value->kind) {
    case SF_VALUE_BOOL:
        return (sf_scalar){.type = SF_SCALAR_BOOL, .number = value->detail};
    case SF_VALUE_INT:
        return (sf_scalar){.type = SF_SCALAR_INTEGER, .number = signed_of(value)};
    case SF_VALUE_UINT:
        return (sf_scalar){.type = SF_SCALAR_INTEGER, .number = (uint64_t)signed_of(value)};
    case SF_VALUE_FLOAT:
        memcpy(&real, payload, sizeof real);
        return (sf_scalar){.type = SF_SCALAR_FLOAT, .number = real};
    case SF_VALUE_DECIMAL:
        return from_decimal(value, digits);
    case SF_VALUE_BIG_INT:
        return sf_scalar_decimal(*payload == '-', payload + (*payload == '-'),
                                 value->bytes - (*payload == '-'), 0);
    case SF_VALUE_TEXT:
        return (sf_scalar){.type = SF_SCALAR_TEXT, .data = payload, .bytes = value->bytes};
    case SF_VALUE_BYTES:
    case SF_VALUE_MEDIA:
    case SF_VALUE_UUID:
        return (sf_scalar){.type = SF_SCALAR_BYTES, .data = payload, .bytes = value->bytes};
    case SF_VALUE_DATE: /* Parquet stores the days in 32 bits. */
        return (sf_scalar){.type = SF_SCALAR_DATE,
                           .seconds = (int64_t)(int32_t)signed_of(value) * SF_DAY_SECONDS};
    case SF_VALUE_TIMESTAMP:
        return from_ticks(value->bytes > sizeof(int64_t) ? SF_SCALAR_ZONED_TIMESTAMP
                                                         : SF_SCALAR_LOCAL_TIMESTAMP,
                          value);
    case SF_VALUE_TIME:
        return from_ticks(SF_SCALAR_TIME, value);
    case SF_VALUE_DURATION:
        return from_ticks(SF_SCALAR_DURATION, value);
    default:
        return (sf_scalar){.type = SF_SCALAR_NONE};
    }
}

bool sf_scalar_is_nan(const sf_scalar *scalar)
{
    return isnan(scalar->number);
}

static sf_scalar_type family_of(sf_scalar_type type)
{
    if (type == SF_SCALAR_FLOAT || type == SF_SCALAR_DECIMAL)
        return SF_SCALAR_INTEGER;
    return type == SF_SCALAR_BYTES ? SF_SCALAR_TEXT : type;
}

static bool is_timestamp(sf_scalar_type type)
{
    return type == SF_SCALAR_LOCAL_TIMESTAMP || type == SF_SCALAR_ZONED_TIMESTAMP;
}

bool sf_scalar_types_match(sf_scalar_type a, sf_scalar_type b)
{
    return family_of(a) == family_of(b) || (a == SF_SCALAR_DATE && is_timestamp(b)) ||
           (b == SF_SCALAR_DATE && is_timestamp(a));
}

static int compare_data(const sf_scalar *a, const sf_scalar *b)
{
    int order = memcmp(a->data, b->data, sf_min(a->bytes, b->bytes));
    return order ? COMPARE(order, 0) : COMPARE(a->bytes, b->bytes);
}

static sf_scalar as_decimal(const sf_scalar *scalar, sf_digits *digits)
{
    if (scalar->type == SF_SCALAR_DECIMAL)
        return *scalar;
    bool is_negative = scalar->number < 0;
    int count = sprintf(digits->text, "%" PRIu64,
                        (uint64_t)(is_negative ? -scalar->number : scalar->number));
    return sf_scalar_decimal(is_negative, digits->text, (size_t)count, 0);
}

static int sign_of(const sf_scalar *decimal)
{
    return decimal->is_negative ? -1 : decimal->bytes > 0;
}

static int compare_as_decimals(const sf_scalar *left, const sf_scalar *right)
{
    sf_digits digits[2];
    sf_scalar a = as_decimal(left, &digits[0]);
    sf_scalar b = as_decimal(right, &digits[1]);
    if (sign_of(&a) != sign_of(&b))
        return COMPARE(sign_of(&a), sign_of(&b));
    int order = COMPARE((int64_t)a.bytes + a.exponent, (int64_t)b.bytes + b.exponent);
    return sign_of(&a) * (order ? order : compare_data(&a, &b));
}

static int compare_numbers(const sf_scalar *a, const sf_scalar *b)
{
    /* Beside a float, a decimal counts as the nearest double. */
    if (a->type != SF_SCALAR_FLOAT && b->type != SF_SCALAR_FLOAT &&
        (a->type == SF_SCALAR_DECIMAL || b->type == SF_SCALAR_DECIMAL))
        return compare_as_decimals(a, b);
    if (sf_scalar_is_nan(a) || sf_scalar_is_nan(b))
        return COMPARE(sf_scalar_is_nan(a), sf_scalar_is_nan(b));
    return COMPARE(a->number, b->number);
}

int sf_scalar_compare(const sf_scalar *a, const sf_scalar *b)
{
    if (a->type == SF_SCALAR_BOOL || sf_scalar_is_number(a))
        return compare_numbers(a, b);
    if (family_of(a->type) == SF_SCALAR_TEXT)
        return compare_data(a, b);
    return a->seconds != b->seconds ? COMPARE(a->seconds, b->seconds)
                                    : COMPARE(a->nanoseconds, b->nanoseconds);
}

const char *sf_scalar_type_name(sf_scalar_type type)
{
    static const char *const names[] = {
        [SF_SCALAR_NONE] = "a list, an object or a map",
        [SF_SCALAR_BOOL] = "a boolean",
        [SF_SCALAR_INTEGER] = "a number",
        [SF_SCALAR_FLOAT] = "a number",
        [SF_SCALAR_DECIMAL] = "a number",
        [SF_SCALAR_TEXT] = "text",
        [SF_SCALAR_BYTES] = "bytes",
        [SF_SCALAR_DATE] = "a date",
        [SF_SCALAR_LOCAL_TIMESTAMP] = "a timestamp without a time zone",
        [SF_SCALAR_ZONED_TIMESTAMP] = "a timestamp with a time zone",
        [SF_SCALAR_TIME] = "a time of day",
        [SF_SCALAR_DURATION] = "a duration",
    };
    return names[type];
}
