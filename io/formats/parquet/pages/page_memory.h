/* The limits of a decoder, and the buffers that count against them. docs/parquet.md lists them. */
#ifndef SF_IO_FORMATS_PARQUET_PAGES_PAGE_MEMORY_H
#define SF_IO_FORMATS_PARQUET_PAGES_PAGE_MEMORY_H

#include "io/base/failure.h"
#include "io/formats/parquet/pages/page_source.h"
#include "io/formats/values/value.h"

#define SF_MAX_PAGE_BYTES SF_GIB /* stored or decompressed */
#define SF_MAX_PAGE_HEADER_BYTES (16 * SF_MIB)
#define SF_MAX_DECODER_BYTES (2 * SF_GIB)     /* of all buffers of one decoder */
#define SF_MAX_ROW_VALUES (UINT32_C(1) << 25) /* over all columns, with the nulls */
#define SF_MAX_DICTIONARY_VALUES (UINT32_C(1) << 25)

#define sf_fail_row_bytes(failure)                                              \
    sf_fail(failure, SF_CAUSE_DATA, "a row is larger than the limit of %d GiB", \
            (int)(SF_MAX_VALUE_BYTES / SF_GIB))

/** The memory of one decoder. */
typedef struct {
    sf_page_allocator allocator;
    uint64_t held_bytes;
} sf_page_memory;

/** All zero is empty. */
typedef struct {
    uint8_t *data;
    uint64_t capacity;
    /* What the allocator gave. Only `capacity` counts, so that no limit depends on the allocator.
     * It is 0 if the memory is malloc's. */
    size_t granted_bytes;
} sf_page_buffer;

int sf_page_buffer_grow(sf_page_memory *memory, sf_page_buffer *buffer, uint64_t bytes,
                        uint64_t kept_bytes, sf_failure *failure);
void sf_page_buffer_free(sf_page_memory *memory, sf_page_buffer *buffer);

/** Make room for `bytes`, of which the first kept_bytes keep their content. Returns 0, after which
 * `data` is not NULL, or a negative cause. */
static inline int sf_page_buffer_reserve(sf_page_memory *memory, sf_page_buffer *buffer,
                                         uint64_t bytes, uint64_t kept_bytes, sf_failure *failure)
{
    if (bytes <= buffer->capacity && buffer->data)
        return 0;
    return sf_page_buffer_grow(memory, buffer, bytes, kept_bytes, failure);
}

#endif
