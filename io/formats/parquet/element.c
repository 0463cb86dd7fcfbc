#include "io/formats/parquet/element.h"

/* What each ConvertedType stands for. */
static const sf_parquet_annotation converted_types[] = {
    [0] = {.type = SF_LOGICAL_STRING},
    [1] = {.type = SF_LOGICAL_MAP},
    [2] = {.type = SF_LOGICAL_MAP}, /* MAP_KEY_VALUE, which some writers put on the map itself */
    [3] = {.type = SF_LOGICAL_LIST},
    [5] = {.type = SF_LOGICAL_DECIMAL},
    [6] = {.type = SF_LOGICAL_DATE},
    [7] = {.type = SF_LOGICAL_TIME, .decimals = 3},
    [8] = {.type = SF_LOGICAL_TIME, .decimals = 6},
    [9] = {.type = SF_LOGICAL_TIMESTAMP, .decimals = 3, .is_utc = true},
    [10] = {.type = SF_LOGICAL_TIMESTAMP, .decimals = 6, .is_utc = true},
    [11] = {.type = SF_LOGICAL_INTEGER, .bits = 8},
    [12] = {.type = SF_LOGICAL_INTEGER, .bits = 16},
    [13] = {.type = SF_LOGICAL_INTEGER, .bits = 32},
    [14] = {.type = SF_LOGICAL_INTEGER, .bits = 64},
    [15] = {.type = SF_LOGICAL_INTEGER, .bits = 8, .is_signed = true},
    [16] = {.type = SF_LOGICAL_INTEGER, .bits = 16, .is_signed = true},
    [17] = {.type = SF_LOGICAL_INTEGER, .bits = 32, .is_signed = true},
    [18] = {.type = SF_LOGICAL_INTEGER, .bits = 64, .is_signed = true},
    [19] = {.type = SF_LOGICAL_JSON},
};

/* A TimeUnit is a union of milliseconds, microseconds and nanoseconds. Another unit gives 0. */
static uint8_t read_decimals(sf_thrift *reader, sf_thrift_type type)
{
    uint8_t decimals = 0;
    sf_thrift_struct(reader, type);
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        decimals = field.id >= 1 && field.id <= 3 ? (uint8_t)(3 * field.id) : 0;
        sf_thrift_skip(reader, field.type);
    }
    return decimals;
}

static void read_parameters(sf_thrift *reader, sf_parquet_annotation *logical)
{
    bool is_time = logical->type == SF_LOGICAL_TIME || logical->type == SF_LOGICAL_TIMESTAMP;
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        if (logical->type == SF_LOGICAL_DECIMAL && field.id == 1)
            logical->scale = sf_thrift_int(reader, field.type);
        else if (logical->type == SF_LOGICAL_INTEGER && field.id == 1)
            logical->bits = (uint8_t)sf_thrift_int(reader, field.type);
        else if (logical->type == SF_LOGICAL_INTEGER && field.id == 2)
            logical->is_signed = sf_thrift_bool(reader, field.type);
        else if (is_time && field.id == 1)
            logical->is_utc = sf_thrift_bool(reader, field.type);
        else if (is_time && field.id == 2)
            logical->decimals = read_decimals(reader, field.type);
        else
            sf_thrift_skip(reader, field.type);
    }
}

static sf_parquet_annotation read_logical_type(sf_thrift *reader, sf_thrift_type type)
{
    sf_parquet_annotation logical = {0};
    sf_thrift_struct(reader, type);
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        logical.type = field.id;
        sf_thrift_struct(reader, field.type);
        read_parameters(reader, &logical);
    }
    return logical;
}

sf_parquet_element sf_parquet_element_read(sf_thrift *reader)
{
    sf_parquet_element element = {.name = {"", 0}};
    bool has_type = false;
    uint64_t converted = UINT64_MAX;
    int64_t scale = 0;
    for (sf_thrift_field field = {0}; sf_thrift_next(reader, &field);) {
        has_type |= field.id == 1;
        /* Some writers give fields that do not apply the value -1, so those may be negative. */
        if (field.id == 1)
            element.type = (uint64_t)sf_thrift_int(reader, field.type);
        else if (field.id == 2)
            element.fixed_bytes = (uint64_t)sf_thrift_int(reader, field.type);
        else if (field.id == 3)
            element.repetition = (uint64_t)sf_thrift_int(reader, field.type);
        else if (field.id == 4)
            element.name = sf_thrift_binary(reader, field.type);
        else if (field.id == 5)
            element.children = sf_thrift_size(reader, field.type);
        else if (field.id == 6)
            converted = (uint64_t)sf_thrift_int(reader, field.type);
        else if (field.id == 7)
            scale = sf_thrift_int(reader, field.type);
        else if (field.id == 10)
            element.logical = read_logical_type(reader, field.type);
        else
            sf_thrift_skip(reader, field.type);
    }
    element.is_leaf = has_type && element.children == 0;
    if (element.logical.type == SF_LOGICAL_NONE && converted < SF_COUNT(converted_types)) {
        element.logical = converted_types[converted];
        element.logical.scale = scale;
    }
    return element;
}

static void set_number(sf_parquet_leaf *leaf, sf_value_kind kind, sf_element element)
{
    leaf->kind = (uint8_t)kind;
    leaf->element = (uint8_t)element;
    leaf->detail = element == SF_ELEMENT_FLOAT16 ? 16 : element == SF_ELEMENT_FLOAT32 ? 32 : 0;
}

static void describe_integer(const sf_parquet_annotation *logical, sf_parquet_leaf *leaf)
{
    bool is_wide = leaf->type == SF_PARQUET_INT64;
    bool is_time = logical->type == SF_LOGICAL_TIME;
    if (logical->type == SF_LOGICAL_DATE && !is_wide) {
        leaf->kind = SF_VALUE_DATE;
    } else if ((is_time || (logical->type == SF_LOGICAL_TIMESTAMP && is_wide)) &&
               logical->decimals) {
        leaf->kind = is_time ? SF_VALUE_TIME : SF_VALUE_TIMESTAMP;
        leaf->detail = logical->decimals;
    } else {
        bool is_annotated = logical->type == SF_LOGICAL_INTEGER;
        unsigned bits = is_annotated ? logical->bits : 0;
        unsigned width = is_wide ? 3 : bits == 8 ? 0 : bits == 16 ? 1 : 2;
        if (is_annotated && !logical->is_signed)
            set_number(leaf, SF_VALUE_UINT, SF_ELEMENT_UINT8 + width);
        else
            set_number(leaf, SF_VALUE_INT, SF_ELEMENT_INT8 + width);
    }
}

static void describe_bytes(const sf_parquet_annotation *logical, sf_parquet_leaf *leaf)
{
    bool is_text = logical->type == SF_LOGICAL_STRING || logical->type == SF_LOGICAL_JSON;
    if (is_text && leaf->type == SF_PARQUET_BYTE_ARRAY)
        leaf->kind = SF_VALUE_TEXT;
    else if (logical->type == SF_LOGICAL_UUID && leaf->fixed_bytes == 16)
        leaf->kind = SF_VALUE_UUID;
    else if (logical->type == SF_LOGICAL_FLOAT16 && leaf->fixed_bytes == 2)
        set_number(leaf, SF_VALUE_FLOAT, SF_ELEMENT_FLOAT16);
    else
        leaf->kind = SF_VALUE_BYTES;
}

bool sf_parquet_element_describe(const sf_parquet_element *element, sf_parquet_leaf *leaf)
{
    const sf_parquet_annotation *logical = &element->logical;
    uint64_t type = element->type;
    bool is_fixed = type == SF_PARQUET_FIXED_LEN_BYTE_ARRAY;
    if (type > SF_PARQUET_FIXED_LEN_BYTE_ARRAY ||
        (is_fixed && (element->fixed_bytes == 0 || element->fixed_bytes > INT32_MAX)))
        return false;
    leaf->type = (uint8_t)type;
    leaf->fixed_bytes = is_fixed ? (uint32_t)element->fixed_bytes : 0;
    leaf->element = SF_PARQUET_NO_ELEMENT;

    bool is_integer = type == SF_PARQUET_INT32 || type == SF_PARQUET_INT64;
    bool is_bytes = is_fixed || type == SF_PARQUET_BYTE_ARRAY;
    if (logical->type == SF_LOGICAL_NULL) {
        leaf->kind = SF_VALUE_NULL;
    } else if (logical->type == SF_LOGICAL_DECIMAL && (is_integer || is_bytes)) {
        leaf->kind = SF_VALUE_DECIMAL;
        leaf->scale = (int16_t)logical->scale;
        return leaf->scale == logical->scale;
    } else if (is_integer) {
        describe_integer(logical, leaf);
    } else if (is_bytes) {
        describe_bytes(logical, leaf);
    } else if (type == SF_PARQUET_BOOLEAN) {
        leaf->kind = SF_VALUE_BOOL;
    } else if (type == SF_PARQUET_INT96) {
        leaf->kind = SF_VALUE_TIMESTAMP;
        leaf->detail = 9;
    } else {
        bool is_double = type == SF_PARQUET_DOUBLE;
        set_number(leaf, SF_VALUE_FLOAT, is_double ? SF_ELEMENT_FLOAT64 : SF_ELEMENT_FLOAT32);
    }
    return true;
}
