/* Checks and walks packed values. Any thread may call these functions.
 *
 *     for (sf_items items = sf_items_of(row); sf_items_remain(&items);) {
 *         const sf_packed_value *name = sf_items_take(&items);
 *         const sf_packed_value *value = sf_items_take(&items);
 *     }
 *
 * All but sf_packed_is_sound() and sf_items_read() expect a value that is sound. */
#ifndef SF_IO_FORMATS_VALUES_VALUE_READER_H
#define SF_IO_FORMATS_VALUES_VALUE_READER_H

#include "io/formats/values/value.h"

/** Whether the value lies within `room_bytes`, and it and all values in it have a known kind, a
 * payload that suits the kind, and an allowed depth. The bytes of a text are not examined. */
bool sf_packed_is_sound(const sf_packed_value *value, uint64_t room_bytes);

/** The values within a LIST, a STRUCT or a MAP that have not been taken yet. */
typedef struct {
    const sf_packed_value *next, *end;
} sf_items;

static inline sf_items sf_items_of(const sf_packed_value *value)
{
    return (sf_items){value + 1, sf_packed_next(value)};
}

static inline bool sf_items_remain(const sf_items *items)
{
    return items->next < items->end;
}

static inline const sf_packed_value *sf_items_take(sf_items *items)
{
    const sf_packed_value *item = items->next;
    items->next = sf_packed_next(item);
    return item;
}

/** A value whose head has been copied and checked. */
typedef struct {
    sf_packed_value head;
    const uint8_t *payload;
} sf_value_view;

/** The values that lie in so many bytes from `first` on. */
static inline sf_items sf_items_within(const void *first, uint64_t bytes)
{
    const sf_packed_value *start = (const sf_packed_value *)first;
    return (sf_items){start, start + bytes / SF_VALUE_ALIGNMENT};
}

static inline sf_items sf_items_in(const sf_value_view *value)
{
    return sf_items_within(value->payload, value->head.bytes);
}

/** Take the next value, if there is one that lies within the items and has a payload that suits its
 * kind. The values within it are not checked. This reads the head only once, so it stays in bounds
 * even in memory that the server is overwriting, as it may once a batch has been cancelled. */
bool sf_items_read(sf_items *items, sf_value_view *value);

/** The items of a LIST or an ARRAY, the members of a STRUCT or the entries of a MAP; otherwise 0.
 */
size_t sf_packed_count(const sf_packed_value *value);

/** The member of a STRUCT with this name, which need not be terminated. Of several it is the last,
 * as in Python's dict. Returns NULL if there is none, or if the value is no STRUCT. */
const sf_packed_value *sf_packed_member(const sf_packed_value *value, const char *name,
                                        size_t name_bytes);

/** The number in an INT, a DATE, a TIME, a DURATION or a TIMESTAMP. */
static inline int64_t sf_packed_int(const sf_packed_value *value)
{
    int64_t number;
    memcpy(&number, sf_packed_payload(value), sizeof number);
    return number;
}

static inline uint64_t sf_packed_uint(const sf_packed_value *value)
{
    return (uint64_t)sf_packed_int(value);
}

static inline double sf_packed_float(const sf_packed_value *value)
{
    double number;
    memcpy(&number, sf_packed_payload(value), sizeof number);
    return number;
}

/** Whether the payload is the value's bytes as they are. */
static inline bool sf_packed_is_bytes(const sf_packed_value *value)
{
    return value->kind == SF_VALUE_BYTES || value->kind == SF_VALUE_TEXT ||
           value->kind == SF_VALUE_MEDIA;
}

static inline size_t sf_element_bytes(sf_element element)
{
    static const uint8_t bytes[] = {1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8};
    return bytes[element];
}

/** What a kind is called in a message, with its article: "an integer", "a list". */
const char *sf_value_kind_name(sf_value_kind kind);

#endif
