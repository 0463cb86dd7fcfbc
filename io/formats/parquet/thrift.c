#include "io/formats/parquet/thrift.h"

enum {
    LONG_LIST = 15, /* in place of a list's length, which then follows */
};

void sf_thrift_fail(sf_thrift *reader, sf_thrift_error error)
{
    if (!reader->error)
        reader->error = error;
    reader->at = reader->end;
}

static bool expect(sf_thrift *reader, bool is_valid)
{
    if (!is_valid)
        sf_thrift_fail(reader, SF_THRIFT_INVALID);
    return !reader->error;
}

static bool has_bytes(sf_thrift *reader, uint64_t bytes)
{
    if (bytes > (uint64_t)(reader->end - reader->at))
        sf_thrift_fail(reader, SF_THRIFT_SHORT);
    return !reader->error;
}

static uint8_t read_byte(sf_thrift *reader)
{
    if (reader->at < reader->end)
        return *reader->at++;
    sf_thrift_fail(reader, SF_THRIFT_SHORT);
    return 0;
}

static void skip_bytes(sf_thrift *reader, uint64_t bytes)
{
    if (has_bytes(reader, bytes))
        reader->at += bytes;
}

uint64_t sf_thrift_varint(sf_thrift *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = read_byte(reader);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return reader->error ? 0 : value;
    }
    sf_thrift_fail(reader, SF_THRIFT_INVALID);
    return 0;
}

static int64_t read_zigzag(sf_thrift *reader)
{
    uint64_t value = sf_thrift_varint(reader);
    return (int64_t)(value >> 1) ^ -(int64_t)(value & 1);
}

bool sf_thrift_next(sf_thrift *reader, sf_thrift_field *field)
{
    uint8_t head = read_byte(reader);
    if ((head & 15) == SF_THRIFT_STOP)
        return false;
    int64_t id = head >> 4 ? field->id + (head >> 4) : read_zigzag(reader);
    if (!expect(reader, id >= INT16_MIN && id <= INT16_MAX))
        return false;
    *field = (sf_thrift_field){(int32_t)id, head & 15};
    return true;
}

bool sf_thrift_struct(sf_thrift *reader, sf_thrift_type type)
{
    return expect(reader, type == SF_THRIFT_STRUCT);
}

uint32_t sf_thrift_list(sf_thrift *reader, sf_thrift_type type, sf_thrift_type *item_type)
{
    expect(reader, type == SF_THRIFT_LIST || type == SF_THRIFT_SET);
    uint8_t head = read_byte(reader);
    uint64_t count = head >> 4 == LONG_LIST ? sf_thrift_varint(reader) : head >> 4;
    *item_type = head & 15;
    return expect(reader, count <= INT32_MAX) && has_bytes(reader, count) ? (uint32_t)count : 0;
}

static bool is_bool(sf_thrift_type type)
{
    return type == SF_THRIFT_TRUE || type == SF_THRIFT_FALSE;
}

bool sf_thrift_bool(sf_thrift *reader, sf_thrift_type type)
{
    return expect(reader, is_bool(type)) && type == SF_THRIFT_TRUE;
}

int64_t sf_thrift_int(sf_thrift *reader, sf_thrift_type type)
{
    if (type == SF_THRIFT_I8)
        return (int8_t)read_byte(reader);
    expect(reader, type >= SF_THRIFT_I16 && type <= SF_THRIFT_I64);
    int64_t value = read_zigzag(reader);
    bool fits = type == SF_THRIFT_I64 || (value >= INT32_MIN && value <= INT32_MAX);
    return expect(reader, fits) ? value : 0;
}

uint64_t sf_thrift_size(sf_thrift *reader, sf_thrift_type type)
{
    int64_t value = sf_thrift_int(reader, type);
    return expect(reader, value >= 0) ? (uint64_t)value : 0;
}

sf_thrift_text sf_thrift_binary(sf_thrift *reader, sf_thrift_type type)
{
    expect(reader, type == SF_THRIFT_BINARY);
    uint64_t bytes = sf_thrift_varint(reader);
    if (!expect(reader, bytes <= INT32_MAX) || !has_bytes(reader, bytes))
        return (sf_thrift_text){"", 0};
    sf_thrift_text text = {(const char *)reader->at, (uint32_t)bytes};
    reader->at += bytes;
    return text;
}

bool sf_thrift_text_is(sf_thrift_text text, const char *expected)
{
    return strlen(expected) == text.bytes && memcmp(text.data, expected, text.bytes) == 0;
}

static void skip_value(sf_thrift *reader, sf_thrift_type type, unsigned depth);

/* A boolean takes a byte in a list or a map, but none as a field. So every item takes a byte at
 * least, which bounds the time that a long list can take. */
static void skip_item(sf_thrift *reader, sf_thrift_type type, unsigned depth)
{
    skip_value(reader, is_bool(type) ? SF_THRIFT_I8 : type, depth);
}

static void skip_nested(sf_thrift *reader, sf_thrift_type type, unsigned depth)
{
    if (!expect(reader, depth <= SF_THRIFT_MAX_DEPTH))
        return;
    if (type == SF_THRIFT_STRUCT) {
        for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);)
            skip_value(reader, field.type, depth);
    } else if (type == SF_THRIFT_MAP) {
        uint64_t count = sf_thrift_varint(reader);
        uint8_t types = count ? read_byte(reader) : 0;
        for (; count > 0 && !reader->error; count--) {
            skip_item(reader, types >> 4, depth);
            skip_item(reader, types & 15, depth);
        }
    } else {
        sf_thrift_type item;
        for (uint32_t n = sf_thrift_list(reader, type, &item); n > 0 && !reader->error; n--)
            skip_item(reader, item, depth);
    }
}

static void skip_value(sf_thrift *reader, sf_thrift_type type, unsigned depth)
{
    switch (type) {
    case SF_THRIFT_TRUE:
    case SF_THRIFT_FALSE:
        break;
    case SF_THRIFT_I8:
        read_byte(reader);
        break;
    case SF_THRIFT_I16:
    case SF_THRIFT_I32:
    case SF_THRIFT_I64:
        sf_thrift_varint(reader);
        break;
    case SF_THRIFT_DOUBLE:
        skip_bytes(reader, 8);
        break;
    case SF_THRIFT_UUID:
        skip_bytes(reader, 16);
        break;
    case SF_THRIFT_BINARY:
        sf_thrift_binary(reader, type);
        break;
    case SF_THRIFT_LIST:
    case SF_THRIFT_SET:
    case SF_THRIFT_MAP:
    case SF_THRIFT_STRUCT:
        skip_nested(reader, type, depth + 1);
        break;
    default:
        sf_thrift_fail(reader, SF_THRIFT_INVALID);
    }
}

void sf_thrift_skip(sf_thrift *reader, sf_thrift_type type)
{
    skip_value(reader, type, 0);
}

uint32_t sf_thrift_structs(sf_thrift *reader, sf_thrift_type type)
{
    sf_thrift_type item;
    uint32_t count = sf_thrift_list(reader, type, &item);
    return count > 0 && sf_thrift_struct(reader, item) ? count : 0;
}
