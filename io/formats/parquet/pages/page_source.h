/* Where a decoder gets a leaf's stored bytes, and the memory to decompress them into. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_PAGE_SOURCE_H
#define SF_IO_FORMATS_PARQUET_PAGES_PAGE_SOURCE_H

#include "io/base/range.h"

#include <stddef.h>

/** The bytes of one leaf. Both views may borrow the same memory. */
typedef struct {
    sf_view dictionary; /* all of the slice's range for the dictionary, or empty */
    sf_view pages;      /* any part of its range for the data pages */
} sf_leaf_input;

/** Memory for decompressed pages and dictionaries. If `acquire` is NULL, malloc() is used. */
typedef struct {
    /** Returns at least *bytes bytes, and may raise *bytes to their number. Returns NULL if memory
     * is short. The memory need not be zero. */
    void *(*acquire)(void *owner, size_t *bytes);
    /** `bytes` is what acquire() left in *bytes. */
    void (*release)(void *owner, void *buffer, size_t bytes);
    void *owner;
} sf_page_allocator;

#endif
