/* What a decoder gets from its caller, and how it asks for more. */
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
     * is short. The memory is aligned as by malloc(), and need not be zero. */
    void *(*acquire)(void *owner, size_t *bytes);
    /** `bytes` is what acquire() left in *bytes. */
    void (*release)(void *owner, void *buffer, size_t bytes);
    void *owner;
} sf_page_allocator;

typedef enum {
    SF_DECODE_DONE,
    SF_DECODE_PAUSED, /* The call has done its share of work, some milliseconds' or one page's. */
    SF_DECODE_NEED_INPUT,
    SF_DECODE_NEED_OUTPUT,
} sf_decode_result;

typedef struct {
    /* With SF_DECODE_NEED_INPUT, one view of this leaf must be made to hold `range`, which lies
     * within the slice's range for that view. It may hold more. */
    uint32_t leaf;
    bool is_dictionary;
    sf_range range;
    uint64_t record_bytes; /* with SF_DECODE_NEED_OUTPUT, the size of the record that did not fit */
} sf_decode_need;

#endif
