#include "io/formats/parquet/pages/page_memory.h"

#include <stdlib.h>

#define LEAST_BYTES 64
#define LEAST_ALLOCATOR_BYTES (64 * SF_KIB)

int sf_page_buffer_grow(sf_page_memory *memory, sf_page_buffer *buffer, uint64_t bytes,
                        uint64_t kept_bytes, sf_failure *failure)
{
    uint64_t room = SF_MAX_DECODER_BYTES - (memory->held_bytes - buffer->capacity);
    if (bytes > room)
        return sf_fail(failure, SF_CAUSE_DATA,
                       "the pages and values of one row need more than the limit of %d GiB of "
                       "memory; select fewer columns, or write smaller pages",
                       (int)(SF_MAX_DECODER_BYTES / SF_GIB));
    if (kept_bytes == 0)
        sf_page_buffer_free(memory, buffer);

    /* A column's pages are of similar sizes, so with a little to spare the next one fits too. */
    uint64_t spare = kept_bytes ? bytes / 2 : sf_min(bytes / 16, SF_MIB);
    sf_page_buffer larger = {.capacity = sf_min(bytes + spare + LEAST_BYTES, room)};
    if (memory->allocator.acquire && larger.capacity >= LEAST_ALLOCATOR_BYTES) {
        larger.granted_bytes = larger.capacity;
        larger.data = memory->allocator.acquire(memory->allocator.owner, &larger.granted_bytes);
    } else {
        larger.data = malloc(sf_max(larger.capacity, 1));
    }
    if (!larger.data)
        return sf_fail_memory(failure);
    if (kept_bytes)
        memcpy(larger.data, buffer->data, kept_bytes);
    sf_page_buffer_free(memory, buffer);
    memory->held_bytes += larger.capacity;
    *buffer = larger;
    return 0;
}

void sf_page_buffer_free(sf_page_memory *memory, sf_page_buffer *buffer)
{
    if (buffer->granted_bytes)
        memory->allocator.release(memory->allocator.owner, buffer->data, buffer->granted_bytes);
    else
        free(buffer->data);
    memory->held_bytes -= buffer->capacity;
    *buffer = (sf_page_buffer){0};
}
