/* Ranges of a shard's bytes. */
#ifndef SF_IO_BASE_RANGE_H
#define SF_IO_BASE_RANGE_H

#include <stdbool.h>
#include <stdint.h>

/** The positions [offset, offset + bytes) of a shard. */
typedef struct {
    uint64_t offset, bytes;
} sf_range;

/** The bytes at [offset, offset + bytes) of a shard. A view borrows its data. */
typedef struct {
    const uint8_t *data;
    uint64_t offset, bytes;
} sf_view;

/** Whether the view contains all of [offset, offset + bytes). */
static inline bool sf_view_holds(const sf_view *view, uint64_t offset, uint64_t bytes)
{
    return offset >= view->offset && offset - view->offset + bytes <= view->bytes;
}

#endif
