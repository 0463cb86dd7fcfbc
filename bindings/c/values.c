/* The functions of shardfeed.h that read a row's typed values. */
#include "bindings/c/handles.h"

#include <math.h>

_Static_assert(SF_TYPE_NULL == SF_VALUE_NULL + 1 && SF_TYPE_MEDIA == SF_VALUE_MEDIA + 1 &&
                   SF_TYPE_MAP == SF_VALUE_MAP + 1 && SF_TYPE_BIG_INT == SF_VALUE_BIG_INT + 1 &&
                   SF_NUMBER_UINT8 == (int)SF_ELEMENT_UINT8 &&
                   SF_NUMBER_FLOAT64 == (int)SF_ELEMENT_FLOAT64,
               "the public values follow the packed ones");

static sf_value publish(const sf_value_view *view)
{
    const sf_packed_value head = view->head;
    sf_value value = {.type = (sf_type)(head.kind + 1), .data = view->payload, .bytes = head.bytes};
    switch (value.type) {
    case SF_TYPE_BOOL:
        value.integer = head.detail;
        break;
    case SF_TYPE_FLOAT:
        memcpy(&value.real, view->payload, sizeof value.real);
        break;
    case SF_TYPE_ARRAY:
        value.element = (sf_number_type)head.detail;
        break;
    case SF_TYPE_DECIMAL:
        value.decimals = head.scale;
        break;
    case SF_TYPE_TIME:
    case SF_TYPE_DURATION:
    case SF_TYPE_TIMESTAMP:
        value.decimals = head.detail;
        __attribute__((fallthrough));
    case SF_TYPE_INT:
    case SF_TYPE_UINT:
    case SF_TYPE_DATE:
        memcpy(&value.integer, view->payload, sizeof value.integer);
        value.data = view->payload + sizeof value.integer;
        value.bytes -= sizeof value.integer;
        break;
    default:
        break;
    }
    return value;
}

static sf_value value_of(const sf_unpacked_field *field)
{
    if (field && !field->is_typed)
        return (sf_value){.type = SF_TYPE_BYTES, .data = field->data, .bytes = field->bytes};
    sf_value_view view;
    return field && sf_unpacked_value(field, &view) ? publish(&view) : (sf_value){0};
}

sf_value sf_batch_value(const sf_batch *batch, size_t sample, size_t index)
{
    const sf_unpacked *unpacked = &batch->unpacked;
    return value_of(&unpacked->fields[unpacked->samples[sample].first_field + index]);
}

sf_value sf_batch_find_value(const sf_batch *batch, size_t sample, const char *name)
{
    const sf_unpacked *unpacked = &batch->unpacked;
    return value_of(sf_unpacked_find(unpacked, &unpacked->samples[sample], name));
}

static double from_half(uint16_t bits)
{
    unsigned exponent = bits >> 10 & 31;
    unsigned fraction = bits & 1023;
    double size = exponent == 0    ? fraction / 0x1p24
                  : exponent != 31 ? (1024 + fraction) * (double)(1U << exponent) / 0x1p25
                  : fraction       ? NAN
                                   : INFINITY;
    return bits >> 15 ? -size : size;
}

static sf_value first_number(const sf_value *array)
{
    union {
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        float f32;
        double f64;
    } number = {.i64 = 0};
    memcpy(&number, array->data, sf_element_bytes((sf_element)array->element));
    const int64_t integers[] = {number.i8, number.i16, number.i32, number.i64,
                                number.u8, number.u16, number.u32, number.i64};
    if (array->element < SF_COUNT(integers))
        return (sf_value){.type = array->element == SF_NUMBER_UINT64 ? SF_TYPE_UINT : SF_TYPE_INT,
                          .integer = integers[array->element]};
    return (sf_value){.type = SF_TYPE_FLOAT,
                      .real = array->element == SF_NUMBER_FLOAT16   ? from_half(number.u16)
                              : array->element == SF_NUMBER_FLOAT32 ? number.f32
                                                                    : number.f64};
}

bool sf_value_take(sf_value *rest, sf_value *item)
{
    size_t taken_bytes;
    if (rest->type == SF_TYPE_ARRAY && rest->bytes > 0) {
        *item = first_number(rest);
        taken_bytes = sf_element_bytes((sf_element)rest->element);
    } else if (rest->type == SF_TYPE_LIST || rest->type == SF_TYPE_STRUCT ||
               rest->type == SF_TYPE_MAP) {
        sf_items items = sf_items_within(rest->data, rest->bytes);
        sf_value_view view;
        if (!sf_items_read(&items, &view))
            return false;
        *item = publish(&view);
        taken_bytes = sf_packed_bytes(&view.head);
    } else {
        return false;
    }
    rest->data = (const uint8_t *)rest->data + taken_bytes;
    rest->bytes -= taken_bytes;
    return true;
}

size_t sf_value_count(sf_value value)
{
    if (value.type == SF_TYPE_ARRAY)
        return value.bytes / sf_element_bytes((sf_element)value.element);
    size_t count = 0;
    for (sf_value item; sf_value_take(&value, &item);)
        count++;
    return value.type == SF_TYPE_LIST ? count : count / 2;
}

sf_value sf_value_member(sf_value value, const char *name)
{
    sf_value found = {0};
    bool has_members = value.type == SF_TYPE_STRUCT || value.type == SF_TYPE_MAP;
    for (sf_value key, member;
         has_members && sf_value_take(&value, &key) && sf_value_take(&value, &member);) {
        if (key.type == SF_TYPE_TEXT && key.bytes == strlen(name) &&
            memcmp(key.data, name, key.bytes) == 0)
            found = member;
    }
    return found;
}
