#include "io/formats/values/value_reader.h"

static bool is_sound(const sf_packed_value *value, uint64_t room_bytes, int depth);

static bool has_sound_items(const sf_packed_value *value, int depth)
{
    if (depth > SF_MAX_VALUE_DEPTH || value->bytes % SF_VALUE_ALIGNMENT != 0)
        return false;
    bool is_key = true;
    for (sf_items items = sf_items_of(value); sf_items_remain(&items); is_key = !is_key) {
        if (!is_sound(items.next, (size_t)(items.end - items.next) * sizeof *value, depth + 1))
            return false;
        const sf_packed_value *item = sf_items_take(&items);
        if (value->kind == SF_VALUE_STRUCT && is_key && item->kind != SF_VALUE_TEXT)
            return false;
    }
    return is_key || value->kind == SF_VALUE_LIST;
}

static bool has_time_unit(const sf_packed_value *value)
{
    return value->detail <= 9 && value->detail % 3 == 0;
}

static bool is_sound(const sf_packed_value *value, uint64_t room_bytes, int depth)
{
    if (room_bytes < sizeof *value || sf_packed_bytes(value) > room_bytes)
        return false;
    switch ((sf_value_kind)value->kind) {
    case SF_VALUE_NULL:
    case SF_VALUE_BOOL:
        return value->bytes == 0;
    case SF_VALUE_INT:
    case SF_VALUE_UINT:
    case SF_VALUE_FLOAT:
    case SF_VALUE_DATE:
        return value->bytes == 8;
    case SF_VALUE_TIME:
    case SF_VALUE_DURATION:
        return value->bytes == 8 && has_time_unit(value);
    case SF_VALUE_TIMESTAMP:
        return value->bytes >= 8 && has_time_unit(value);
    case SF_VALUE_BYTES:
    case SF_VALUE_TEXT:
    case SF_VALUE_MEDIA:
    case SF_VALUE_DECIMAL:
    case SF_VALUE_BIG_INT:
        return true;
    case SF_VALUE_UUID:
        return value->bytes == 16;
    case SF_VALUE_ARRAY:
        return value->detail <= SF_ELEMENT_FLOAT64 &&
               value->bytes % sf_element_bytes(value->detail) == 0;
    case SF_VALUE_LIST:
    case SF_VALUE_STRUCT:
    case SF_VALUE_MAP:
        return has_sound_items(value, depth);
    }
    return false;
}

bool sf_packed_is_sound(const sf_packed_value *value, uint64_t room_bytes)
{
    return is_sound(value, room_bytes, 0);
}

size_t sf_packed_count(const sf_packed_value *value)
{
    if (value->kind == SF_VALUE_ARRAY)
        return value->bytes / sf_element_bytes(value->detail);
    bool has_pairs = value->kind == SF_VALUE_STRUCT || value->kind == SF_VALUE_MAP;
    if (!has_pairs && value->kind != SF_VALUE_LIST)
        return 0;
    size_t count = 0;
    for (sf_items items = sf_items_of(value); sf_items_remain(&items); sf_items_take(&items))
        count++;
    return has_pairs ? count / 2 : count;
}

const sf_packed_value *sf_packed_member(const sf_packed_value *value, const char *name,
                                        size_t name_bytes)
{
    if (value->kind != SF_VALUE_STRUCT)
        return NULL;
    const sf_packed_value *found = NULL;
    for (sf_items items = sf_items_of(value); sf_items_remain(&items);) {
        const sf_packed_value *own = sf_items_take(&items);
        const sf_packed_value *member = sf_items_take(&items);
        if (own->bytes == name_bytes && memcmp(sf_packed_payload(own), name, name_bytes) == 0)
            found = member;
    }
    return found;
}

const char *sf_value_kind_name(sf_value_kind kind)
{
    static const char *const names[] = {
        [SF_VALUE_NULL] = "null",           [SF_VALUE_BOOL] = "a boolean",
        [SF_VALUE_INT] = "an integer",      [SF_VALUE_UINT] = "an integer",
        [SF_VALUE_FLOAT] = "a float",       [SF_VALUE_BYTES] = "binary data",
        [SF_VALUE_TEXT] = "a string",       [SF_VALUE_MEDIA] = "a media file",
        [SF_VALUE_LIST] = "a list",         [SF_VALUE_ARRAY] = "a list",
        [SF_VALUE_STRUCT] = "a struct",     [SF_VALUE_MAP] = "a map",
        [SF_VALUE_DATE] = "a date",         [SF_VALUE_TIME] = "a time",
        [SF_VALUE_DURATION] = "a duration", [SF_VALUE_TIMESTAMP] = "a timestamp",
        [SF_VALUE_DECIMAL] = "a decimal",   [SF_VALUE_UUID] = "a UUID",
        [SF_VALUE_BIG_INT] = "an integer",
    };
    return names[kind];
}
