/* Growing arrays. */
#ifndef SF_IO_BASE_VECTOR_H
#define SF_IO_BASE_VECTOR_H

#include "io/base/base.h"

#include <stdarg.h>
#include <stdio.h>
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

/** Format a string, which the caller frees. Returns NULL if memory is short. */
__attribute__((format(printf, 1, 2))) static inline char *sf_printed(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int bytes = vasprintf(&text, format, arguments);
    va_end(arguments);
    return bytes < 0 ? NULL : text;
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

/** Compares bytes for qsort() and bsearch(), so that the order does not depend on the locale. */
static inline int sf_strings_compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/** Sort the strings from `first` on, and drop repeats among them. */
static inline void sf_strings_sort_unique(sf_strings *list, size_t first)
{
    if (list->count <= first)
        return;
    qsort((void *)(list->items + first), list->count - first, sizeof(char *), sf_strings_compare);
    size_t kept = first + 1;
    for (size_t i = kept; i < list->count; i++) {
        if (strcmp(list->items[i], list->items[kept - 1]) == 0)
            free(list->items[i]);
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

static inline void sf_strings_free(sf_strings *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (sf_strings){0};
}

#endif
