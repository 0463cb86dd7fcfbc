#include "io/formats/values/value_reader.h"

static bool has_time_unit(sf_packed_value head)
{
    return head.detail <= 9 && head.detail % 3 == 0;
}

static bool suits_kind(sf_packed_value head)
{
    switch ((sf_value_kind)head.kind) {
    case SF_VALUE_NULL:
    case SF_VALUE_BOOL:
        return head.bytes == 0;
    case SF_VALUE_INT:
    case SF_VALUE_UINT:
    case SF_VALUE_FLOAT:
    case SF_VALUE_DATE:
        return head.bytes == 8;
    case SF_VALUE_TIME:
    case SF_VALUE_DURATION:
        return head.bytes == 8 && has_time_unit(head);
    case SF_VALUE_TIMESTAMP:
        return head.bytes >= 8 && has_time_unit(head);
    case SF_VALUE_BYTES:
    case SF_VALUE_TEXT:
    case SF_VALUE_MEDIA:
    case SF_VALUE_DECIMAL:
    case SF_VALUE_BIG_INT:
        return true;
    case SF_VALUE_UUID:
        return head.bytes == 16;
    case SF_VALUE_ARRAY:
        return head.detail <= SF_ELEMENT_FLOAT64 && head.bytes % sf_element_bytes(head.detail) == 0;
    case SF_VALUE_LIST:
    case SF_VALUE_STRUCT:
    case SF_VALUE_MAP:
        return head.bytes % SF_VALUE_ALIGNMENT == 0;
    }
    return false;
}

bool sf_items_read(sf_items *items, sf_value_view *value)
{
    if (!sf_items_remain(items))
        return false;
    value->head = *(const volatile sf_packed_value *)items->next;
    value->payload = sf_packed_payload(items->next);
    size_t units = sf_packed_bytes(&value->head) / sizeof value->head;
    if (units > (size_t)(items->end - items->next) || !suits_kind(value->head))
        return false;
    items->next += units;
    return true;
}

static bool has_sound_items(const sf_value_view *value, int depth)
{
    sf_value_kind kind = value->head.kind;
    if (kind != SF_VALUE_LIST && kind != SF_VALUE_STRUCT && kind != SF_VALUE_MAP)
        return true;
    if (depth > SF_MAX_VALUE_DEPTH)
        return false;
    bool is_key = true;
    for (sf_items items = sf_items_in(value); sf_items_remain(&items); is_key = !is_key) {
        sf_value_view item;
        if (!sf_items_read(&items, &item) || !has_sound_items(&item, depth + 1) ||
            (kind == SF_VALUE_STRUCT && is_key && item.head.kind != SF_VALUE_TEXT))
            return false;
    }
    return is_key || kind == SF_VALUE_LIST;
}

bool sf_packed_is_sound(const sf_packed_value *value, uint64_t room_bytes)
{
    sf_items room = sf_items_within(value, room_bytes);
    sf_value_view view;
    return sf_items_read(&room, &view) && has_sound_items(&view, 0);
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
