/* Growing arrays. */
#ifndef SF_IO_VECTOR_H
#define SF_IO_VECTOR_H

#include "io/base.h"

#include <stdlib.h>
#include <string.h>

/** Make room for `count` items in the array that *pointer_address points to.
 * Returns false, leaving it as it was, if memory is short. */
static inline bool sf_vector_reserve(void *pointer_address, size_t *capacity, size_t count,
                                     size_t item_bytes)
{
    if (count <= *capacity)
        return true;
    size_t larger = sf_max(count, sf_max(2 * *capacity, 16));
    void *items;
    memcpy(&items, pointer_address, sizeof items);
    items = reallocarray(items, larger, item_bytes);
    if (!items)
        return false;
    memcpy(pointer_address, &items, sizeof items);
    *capacity = larger;
    return true;
}

/** A list that owns its strings. All zero is empty. */
typedef struct {
    char **items;
    size_t count, capacity;
} sf_strings;

/** Take over a string from malloc. Returns false if it is NULL or memory is short. */
static inline bool sf_strings_adopt(sf_strings *list, char *text)
{
    if (!text || !sf_vector_reserve(&list->items, &list->capacity, list->count + 1, sizeof text)) {
        free(text);
        return false;
    }
    list->items[list->count++] = text;
    return true;
}

static inline void sf_strings_free(sf_strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (sf_strings){0};
}

#endif
