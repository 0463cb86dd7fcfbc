/* The shared memory that shard bytes land in. Pages are counted one by one, so a borrowed sample
 * keeps only its own pages alive, not its whole window.
 *
 * The memfd is sparse, and two to four times as large as the budget. A budget therefore bounds the
 * pages in memory, and scattered borrowed pages cannot keep a window from finding a gap.
 *
 * A page is warm if it is already in memory. An arena is used only on the reactor's thread. */
#ifndef SF_RUNTIME_SERVER_MEMORY_ARENA_H
#define SF_RUNTIME_SERVER_MEMORY_ARENA_H

#include "io/base/base.h"
#include "io/base/failure.h"

typedef struct sf_arena sf_arena;

typedef struct {
    uint64_t used_bytes;     /* the most that may be held after the acquisition */
    uint64_t resident_bytes; /* the most that may be warm then; at least used_bytes */
    bool urgent;             /* give up scattered warm pages to make room for cold ones */
} sf_arena_limits;

/** `space_bytes` is the size of the memfd, and is rounded down to a multiple of 64 pages. Returns 0
 * or a negative cause. */
int sf_arena_open(uint64_t space_bytes, sf_arena **out, sf_failure *failure);
/** Clients keep their mappings. `arena` may be NULL. */
void sf_arena_close(sf_arena *arena);

/** A read-only descriptor of the sealed memfd, for clients. The arena owns it. */
int sf_arena_reader_fd(const sf_arena *arena);
uint8_t *sf_arena_at(const sf_arena *arena, uint64_t offset);
/** The size of the pages that are held. */
uint64_t sf_arena_used_bytes(const sf_arena *arena);
/** The size of the warm pages, held or not. */
uint64_t sf_arena_resident_bytes(const sf_arena *arena);

/** Start bringing the first `bytes` into memory in the background. Does nothing once the arena has
 * been used or prefaulted. */
void sf_arena_prefault(sf_arena *arena, uint64_t bytes);

/** Find room for bytes > 0, in warm pages if possible, since a page's first touch is slow.
 * The caller holds the range until sf_arena_release(). Returns false if the limits forbid it. */
bool sf_arena_acquire(sf_arena *arena, uint64_t bytes, sf_arena_limits limits, uint64_t *offset);

/** Release the end of a range from sf_arena_acquire(), and return how much is still held:
 * kept_bytes, or up to a page more. */
uint64_t sf_arena_shrink(sf_arena *arena, uint64_t offset, uint64_t bytes, uint64_t kept_bytes);

/** Hold a range that lies within a held one, and return the bytes of its pages.
 * Pair it with sf_arena_release(). */
uint64_t sf_arena_retain(sf_arena *arena, uint64_t offset, uint64_t bytes);
void sf_arena_release(sf_arena *arena, uint64_t offset, uint64_t bytes);

#endif
