/* The server's heap memory for Parquet's stored and decompressed pages. The first touch of a fresh
 * page costs more than to decode it, so large buffers are used again. */
#ifndef SF_IO_PARQUET_BUFFERS_H
#define SF_IO_PARQUET_BUFFERS_H

#include "io/formats/parquet/pages/page_source.h"

/** All zero is no buffer. */
typedef struct {
    uint8_t *data;
    size_t capacity;
} sf_heap_buffer;

/* Any thread may call these two. */

/** Replace `buffer` by one of at least `bytes`, unless it has as many. Its content is lost. Returns
 * false, and leaves no buffer, if memory is short. */
bool sf_heap_buffer_fit(sf_heap_buffer *buffer, size_t bytes);
void sf_heap_buffer_release(sf_heap_buffer *buffer);

/** The same buffers, for a decoder. */
sf_page_allocator sf_heap_buffers_allocator(void);

/** Idle buffers are kept from the first join to the last leave. */
void sf_heap_buffers_join(void);
void sf_heap_buffers_leave(void);

#endif
