#include "io/formats/parquet/pages/value_writer.h"

#include "io/formats/jsonl/json_values.h"
#include "io/formats/values/value_reader.h"

#include <math.h>

#define JULIAN_DAY_OF_1970 2440588
#define SECONDS_PER_DAY INT64_C(86400)

/* Small integers are stored in 32 bits, and are cut to their own width as in an ARRAY. */
static int64_t load_integer(const sf_parquet_leaf *leaf, const uint8_t *item)
{
    if (leaf->type == SF_PARQUET_INT64)
        return (int64_t)sf_load_u64(item);
    uint32_t number = sf_load_u32(item);
    switch (leaf->element) {
    case SF_ELEMENT_INT8:
        return (int8_t)number;
    case SF_ELEMENT_INT16:
        return (int16_t)number;
    case SF_ELEMENT_UINT8:
        return (uint8_t)number;
    case SF_ELEMENT_UINT16:
        return (uint16_t)number;
    case SF_ELEMENT_UINT32:
        return number;
    default:
        return (int32_t)number;
    }
}

static double load_float16(const uint8_t *item)
{
    unsigned exponent = item[1] >> 2 & 31;
    unsigned fraction = (item[1] & 3U) << 8 | item[0];
    double size = exponent == 0   ? fraction * 0x1p-24
                  : exponent < 31 ? (1024 + fraction) * 0x1p-25 * (1U << exponent)
                  : fraction      ? (double)NAN
                                  : (double)INFINITY;
    return item[1] & 0x80 ? -size : size;
}

static void write_float(sf_value_writer *writer, const sf_parquet_leaf *leaf, const uint8_t *item)
{
    sf_packed_value head = {.kind = SF_VALUE_FLOAT, .bytes = sizeof(double)};
    double number;
    if (leaf->type == SF_PARQUET_DOUBLE) {
        memcpy(&number, item, sizeof number);
    } else if (leaf->type == SF_PARQUET_FLOAT) {
        float narrow;
        memcpy(&narrow, item, sizeof narrow);
        number = narrow;
        head.detail = 32;
    } else {
        number = load_float16(item);
        head.detail = 16;
    }
    sf_write_value(writer, head, &number);
}

/* An INT96 is the nanoseconds of a day, and then its Julian number. Nanoseconds since 1970 fit in
 * 64 bits only from 1677 to 2262, so other times, such as the year 9999, are given in microseconds.
 */
static int64_t load_int96(const uint8_t *item, uint8_t *decimals)
{
    int64_t days = (int64_t)(int32_t)sf_load_u32(item + 8) - JULIAN_DAY_OF_1970;
    int64_t of_day = (int64_t)sf_load_u64(item);
    int64_t time;
    *decimals = 9;
    if (!__builtin_mul_overflow(days, SECONDS_PER_DAY * 1000000000, &time) &&
        !__builtin_add_overflow(time, of_day, &time))
        return time;
    *decimals = 6;
    return (int64_t)((uint64_t)days * (SECONDS_PER_DAY * 1000000) + (uint64_t)(of_day / 1000));
}

static void write_timestamp(sf_value_writer *writer, const sf_parquet_schema *schema,
                            const sf_parquet_leaf *leaf, const uint8_t *item)
{
    sf_packed_value head = {SF_VALUE_TIMESTAMP, leaf->detail, 0, 8 + leaf->zone.bytes};
    int64_t time =
        leaf->type == SF_PARQUET_INT96 ? load_int96(item, &head.detail) : load_integer(leaf, item);
    uint8_t *payload = sf_write_head(writer, head);
    if (payload) {
        memcpy(payload, &time, sizeof time);
        memcpy(payload + sizeof time, sf_parquet_text(schema, leaf->zone), leaf->zone.bytes);
    }
}

static void write_integer(sf_value_writer *writer, const sf_parquet_leaf *leaf, const uint8_t *item)
{
    uint64_t number = (uint64_t)load_integer(leaf, item);
    if (leaf->kind == SF_VALUE_DECIMAL)
        number = __builtin_bswap64(number);
    sf_write_value(writer, (sf_packed_value){leaf->kind, leaf->detail, leaf->scale, sizeof number},
                   &number);
}

static bool write_bytes(sf_value_writer *writer, const sf_parquet_leaf *leaf, const uint8_t *item)
{
    sf_byte_array array = {item, leaf->fixed_bytes};
    if (leaf->type == SF_PARQUET_BYTE_ARRAY)
        memcpy(&array, item, sizeof array);
    sf_write_value(writer, (sf_packed_value){leaf->kind, 0, leaf->scale, (uint32_t)array.bytes},
                   array.data);
    return leaf->kind != SF_VALUE_TEXT || writer->bytes > writer->capacity ||
           sf_is_utf8(array.data, array.bytes);
}

bool sf_write_leaf(sf_value_writer *writer, const sf_parquet_schema *schema,
                   const sf_parquet_leaf *leaf, const uint8_t *item)
{
    if (leaf->kind == SF_VALUE_NULL)
        sf_write_head(writer, (sf_packed_value){.kind = SF_VALUE_NULL});
    else if (leaf->kind == SF_VALUE_BOOL)
        sf_write_head(writer, (sf_packed_value){.kind = SF_VALUE_BOOL, .detail = *item});
    else if (leaf->kind == SF_VALUE_FLOAT)
        write_float(writer, leaf, item);
    else if (leaf->kind == SF_VALUE_TIMESTAMP)
        write_timestamp(writer, schema, leaf, item);
    else if (leaf->type == SF_PARQUET_INT32 || leaf->type == SF_PARQUET_INT64)
        write_integer(writer, leaf, item);
    else
        return write_bytes(writer, leaf, item);
    return true;
}

void sf_write_array(sf_value_writer *writer, const sf_parquet_leaf *leaf, const uint8_t *items,
                    uint32_t count)
{
    uint32_t width = (uint32_t)sf_element_bytes(leaf->element);
    sf_packed_value head = {SF_VALUE_ARRAY, leaf->element, 0, count * width};
    uint8_t *payload = sf_write_head(writer, head);
    if (!payload || count == 0)
        return;
    if (leaf->type != SF_PARQUET_INT32 || width == 4)
        memcpy(payload, items, head.bytes);
    else if (width == 2)
        for (size_t i = 0; i < count; i++)
            ((uint16_t *)payload)[i] = (uint16_t)sf_load_u32(items + 4 * i);
    else
        for (size_t i = 0; i < count; i++)
            payload[i] = items[4 * i];
}
