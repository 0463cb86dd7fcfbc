#include "runtime/tokens/stored_ids.h"

#include <stdio.h>

#include "io/base/json.h"

#define NPY_MAGIC "\x93NUMPY"

static int refuse(const char *what, sf_failure *failure)
{
    return sf_fail(
        failure, SF_CAUSE_SETTING,
        "it is %s, but without a tokenizer it must be a list of integers or an .npy file of them",
        what);
}

/* The text after a key of the header's dict. */
static const char *value_of(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "': (") : "";
}

/* Returns false if more than one axis is longer than 1. */
static bool read_shape(const char *at, uint64_t *count)
{
    *count = 1;
    for (uint64_t length; sf_parse_u64(&at, &length); at += strspn(at, "L, ")) {
        if (length != 1 && *count != 1)
            return false;
        *count *= length;
    }
    return *at == ')';
}

static int find_in_npy(const uint8_t *data, size_t bytes, sf_stored_ids *ids, sf_failure *failure)
{
    size_t start = bytes >= 12 && data[6] > 1 ? 12 : 10;
    size_t header_bytes = bytes >= 12 ? data[8] | (size_t)data[9] << 8 : bytes;
    if (start + header_bytes > bytes)
        return sf_fail(failure, SF_CAUSE_DATA, "its .npy file is truncated");
    char header[256];
    snprintf(header, sizeof header, "%.*s", (int)header_bytes, (const char *)data + start);
    const char *type = value_of(header, "'descr");
    uint64_t count;
    if (strlen(type) < 4 || !strchr("iu", type[1]) || !strchr("1248", type[2]) || type[3] != '\'')
        return refuse("an array of another type", failure);
    if (!read_shape(value_of(header, "'shape"), &count))
        return refuse("an array of several dimensions", failure);
    size_t width = (size_t)(type[2] - '0');
    if (count > (bytes - start - header_bytes) / width)
        return sf_fail(failure, SF_CAUSE_DATA, "its .npy file is truncated");
    bool is_swapped = *type == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '>' : '<');
    *ids = (sf_stored_ids){
        data + start + header_bytes, count, width, width, type[1] == 'i', is_swapped};
    return 0;
}

static int find_in_list(const sf_value_view *list, sf_stored_ids *ids, sf_failure *failure)
{
    *ids = (sf_stored_ids){list->payload + sizeof list->head,
                           0,
                           sizeof list->head + sizeof(int64_t),
                           sizeof(int64_t),
                           true,
                           false};
    sf_value_view item;
    for (sf_items items = sf_items_in(list); sf_items_read(&items, &item); ids->count++) {
        if (item.head.kind != SF_VALUE_INT && item.head.kind != SF_VALUE_UINT)
            return refuse("a list of other values", failure);
    }
    return 0;
}

int sf_stored_ids_find(const sf_unpacked_field *field, sf_stored_ids *ids, sf_failure *failure)
{
    sf_value_view value;
    *ids = sf_stored_ids_of_int32(NULL, 0);
    if (!sf_unpacked_value(field, &value))
        return sf_fail(failure, SF_CAUSE_SYSTEM, "it is corrupt in shared memory");
    if (value.head.kind == SF_VALUE_NULL || field->bytes == 0)
        return 0;
    if (value.head.kind == SF_VALUE_LIST)
        return find_in_list(&value, ids, failure);
    if (value.head.kind == SF_VALUE_BYTES && field->bytes >= strlen(NPY_MAGIC) &&
        memcmp(field->data, NPY_MAGIC, strlen(NPY_MAGIC)) == 0)
        return find_in_npy(field->data, field->bytes, ids, failure);
    if (value.head.kind != SF_VALUE_ARRAY)
        return refuse(sf_value_kind_name(value.head.kind), failure);
    if (value.head.detail > SF_ELEMENT_UINT64)
        return refuse("a list of floats", failure);
    size_t width = sf_element_bytes(value.head.detail);
    *ids = (sf_stored_ids){value.payload,
                           value.head.bytes / width,
                           width,
                           width,
                           value.head.detail <= SF_ELEMENT_INT64,
                           false};
    return 0;
}

/* `width` is a constant where this is inlined, so the usual kinds get quick loops of their own.
 * Returns all numbers' bits together. */
__attribute__((always_inline)) static inline uint64_t copy_as(const uint8_t *restrict data,
                                                              size_t count, size_t stride,
                                                              size_t width, int32_t *restrict out)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        union {
            uint8_t u8;
            uint16_t u16;
            uint32_t u32;
            uint64_t u64;
        } number = {.u64 = 0};
        memcpy(&number, data + i * stride, width);
        uint64_t id = width == 1   ? number.u8
                      : width == 2 ? number.u16
                      : width == 4 ? number.u32
                                   : number.u64;
        bits |= id;
        out[i] = (int32_t)(uint32_t)id;
    }
    return bits;
}

static uint64_t copy_swapped(const sf_stored_ids *ids, int32_t *out)
{
    uint64_t bits = 0;
    for (size_t i = 0; i < ids->count; i++) {
        uint8_t number[sizeof(uint64_t)] = {0};
        for (size_t byte = 0; byte < ids->width; byte++)
            number[byte] = ids->data[i * ids->stride + ids->width - 1 - byte];
        bits |= copy_as(number, 1, 0, sf_min(ids->width, sizeof number), out + i);
    }
    return bits;
}

bool sf_stored_ids_copy(const sf_stored_ids *ids, int32_t *out)
{
    uint64_t bits = ids->is_swapped   ? copy_swapped(ids, out)
                    : ids->width == 1 ? copy_as(ids->data, ids->count, 1, 1, out)
                    : ids->width == 2 ? copy_as(ids->data, ids->count, 2, 2, out)
                    : ids->width == 4 ? copy_as(ids->data, ids->count, 4, 4, out)
                                      : copy_as(ids->data, ids->count, ids->stride, 8, out);
    return bits >> sf_min(8 * ids->width - ids->is_signed, 31) == 0;
}
