/* Places in a compressed shard at which a decompressor can start. A frame is a zstd or lz4 frame, a
 * gzip member, or an xz or bzip2 stream. States and indexes keep these places, so docs/formats.md
 * fixes which frames count, and their check. */
#ifndef SF_IO_FORMATS_FRAME_H
#define SF_IO_FORMATS_FRAME_H

#include "io/base/vector.h"

/* Of the frames that start within one such stretch of the decoded bytes, only the first is kept. */
#define SF_FRAME_SPACING_BYTES SF_MIB

/** Where a frame starts, which is where the one before it ends. All zero is the shard's start. */
typedef struct {
    uint64_t stored, decoded; /* its offsets in the file, and in what that decodes to */
    /* A CRC-32 of both offsets and of the stored bytes before the frame. A decompressor compares it
     * before it starts there, so a wrong or stale frame only costs a request. */
    uint64_t check;
} sf_frame_start;

/** A list by decoded offset, which owns its items. All zero is empty. */
typedef struct {
    sf_frame_start *items;
    size_t count, capacity;
} sf_frames;

/** How many of the frames start at or before a decoded offset. */
static inline size_t sf_frames_up_to(const sf_frames *frames, uint64_t decoded)
{
    size_t low = 0;
    for (size_t high = frames->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (frames->items[middle].decoded <= decoded)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/** The last frame that starts at or before a decoded offset, or else the shard's start. */
static inline sf_frame_start sf_frames_find(const sf_frames *frames, uint64_t decoded)
{
    size_t count = sf_frames_up_to(frames, decoded);
    return count > 0 ? frames->items[count - 1] : (sf_frame_start){0};
}

/** Add a frame, in place of one with the same decoded offset. The shard's start is not added.
 * Returns false if memory is short. */
static inline bool sf_frames_add(sf_frames *frames, sf_frame_start frame)
{
    size_t at = sf_frames_up_to(frames, frame.decoded);
    if (frame.stored == 0 || frame.decoded == 0)
        return true;
    if (at > 0 && frames->items[at - 1].decoded == frame.decoded) {
        frames->items[at - 1] = frame;
        return true;
    }
    if (!sf_vector_reserve(&frames->items, &frames->capacity, frames->count + 1, sizeof frame))
        return false;
    memmove(frames->items + at + 1, frames->items + at, (frames->count++ - at) * sizeof frame);
    frames->items[at] = frame;
    return true;
}

/** Remove the frame, if the list has it. */
static inline void sf_frames_remove(sf_frames *frames, sf_frame_start frame)
{
    size_t at = sf_frames_up_to(frames, frame.decoded);
    if (at > 0 && memcmp(&frames->items[at - 1], &frame, sizeof frame) == 0)
        memmove(frames->items + at - 1, frames->items + at, (frames->count-- - at) * sizeof frame);
}

static inline void sf_frames_free(sf_frames *frames)
{
    free(frames->items);
    *frames = (sf_frames){0};
}

#endif
