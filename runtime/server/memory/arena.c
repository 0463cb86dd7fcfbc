#include "runtime/server/memory/arena.h"

#include "runtime/ipc/memfd.h"
#include "runtime/server/memory/prefault.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum {
    WORD_BITS = 64
};

struct sf_arena {
    int fd, reader_fd;
    sf_mapping mapping;
    sf_prefault *prefault;
    unsigned page_shift;
    uint64_t pages;
    uint64_t top; /* the pages from this one on have never been used */
    uint64_t used_pages, warm_pages;
    uint32_t *holders; /* a count for each page */
    uint64_t *used;    /* a bit for each page that has holders */
    uint64_t *warm;    /* a bit for each page that may be in memory */
};

static uint64_t bit(uint64_t page)
{
    return UINT64_C(1) << page % WORD_BITS;
}

static bool is_set(const uint64_t *bits, uint64_t page)
{
    return bits[page / WORD_BITS] & bit(page);
}

/* The bits of a word that stand for pages from `first` up to `end`, of which it has some. */
static uint64_t mask_of(uint64_t word, uint64_t first, uint64_t end)
{
    uint64_t low = first / WORD_BITS == word ? ~(bit(first) - 1) : UINT64_MAX;
    return end / WORD_BITS == word ? low & (bit(end) - 1) : low;
}

static uint64_t pages_for(const sf_arena *arena, uint64_t bytes)
{
    return (bytes + (UINT64_C(1) << arena->page_shift) - 1) >> arena->page_shift;
}

static int open_memory(sf_arena *arena, sf_failure *failure)
{
    arena->fd = sf_memfd_create("shardfeed-arena", arena->pages << arena->page_shift, failure);
    if (arena->fd < 0)
        return arena->fd;
    /* Clients get a read-only descriptor, and the mode keeps them from reopening it to write. A
     * seal against writing would also forbid punching holes. */
    char path[40];
    snprintf(path, sizeof path, "/proc/self/fd/%d", arena->fd);
    arena->reader_fd = open(path, O_RDONLY | O_CLOEXEC);
    if (arena->reader_fd < 0 || fchmod(arena->fd, 0400) < 0)
        return sf_fail_errno(failure, errno, "reopen the arena through /proc");
    return sf_mapping_open(&arena->mapping, arena->fd, true, failure);
}

int sf_arena_open(uint64_t space_bytes, sf_arena **out, sf_failure *failure)
{
    sf_arena *arena = calloc(1, sizeof *arena);
    if (!arena)
        return sf_fail_memory(failure);
    arena->fd = arena->reader_fd = -1;
    arena->page_shift = (unsigned)__builtin_ctzl((unsigned long)sysconf(_SC_PAGESIZE));
    arena->pages = sf_max((space_bytes >> arena->page_shift) / WORD_BITS, 1) * WORD_BITS;
    arena->holders = calloc(arena->pages, sizeof *arena->holders);
    arena->used = calloc(arena->pages / WORD_BITS, sizeof *arena->used);
    arena->warm = calloc(arena->pages / WORD_BITS, sizeof *arena->warm);
    int rc = arena->holders && arena->used && arena->warm ? open_memory(arena, failure)
                                                          : sf_fail_memory(failure);
    if (rc < 0) {
        sf_arena_close(arena);
        return rc;
    }
    *out = arena;
    return 0;
}

void sf_arena_close(sf_arena *arena)
{
    if (!arena)
        return;
    sf_prefault_stop(arena->prefault);
    sf_mapping_close(&arena->mapping);
    sf_fd_close(&arena->reader_fd);
    sf_fd_close(&arena->fd);
    free(arena->warm);
    free(arena->used);
    free(arena->holders);
    free(arena);
}

int sf_arena_reader_fd(const sf_arena *arena)
{
    return arena->reader_fd;
}

uint8_t *sf_arena_at(const sf_arena *arena, uint64_t offset)
{
    return arena->mapping.data + offset;
}

uint64_t sf_arena_used_bytes(const sf_arena *arena)
{
    return arena->used_pages << arena->page_shift;
}

uint64_t sf_arena_resident_bytes(const sf_arena *arena)
{
    return arena->warm_pages << arena->page_shift;
}

void sf_arena_prefault(sf_arena *arena, uint64_t bytes)
{
    if (arena->top > 0 || bytes >> arena->page_shift == 0)
        return;
    arena->top = arena->warm_pages = bytes >> arena->page_shift;
    for (uint64_t page = 0; page < arena->top; page++)
        arena->warm[page / WORD_BITS] |= bit(page);
    arena->prefault = sf_prefault_start(arena->mapping.data, arena->top << arena->page_shift);
}

static uint64_t fitting_bits(const sf_arena *arena, uint64_t word, bool warm_only)
{
    return ~arena->used[word] & (warm_only ? arena->warm[word] : UINT64_MAX);
}

/* A run that starts less than its length before the end of a word covers that word. So one look at
 * a word that is not all free rules out a whole stretch. Returns the first page not ruled out. */
static uint64_t skip_crowded(const sf_arena *arena, uint64_t page, uint64_t limit, uint64_t count,
                             bool warm_only)
{
    uint64_t whole_words = count / WORD_BITS;
    if (whole_words < 2)
        return page;
    uint64_t step = whole_words - 1;
    for (uint64_t word = page / WORD_BITS + step;
         word * WORD_BITS < limit && fitting_bits(arena, word, warm_only) != UINT64_MAX;
         word += step)
        page = word * WORD_BITS;
    return page;
}

/* Find the first run of `count` free pages, a word of the bitmaps at a time. */
static bool find_run(const sf_arena *arena, uint64_t count, bool warm_only, uint64_t *first)
{
    uint64_t limit = warm_only ? arena->top : arena->pages;
    uint64_t run_start = 0;
    for (uint64_t page = 0; page < limit;) {
        uint64_t word = page / WORD_BITS;
        uint64_t fit = fitting_bits(arena, word, warm_only);
        bool fits = fit & bit(page);
        uint64_t changes = (fits ? ~fit : fit) >> page % WORD_BITS;
        page = changes ? page + (uint64_t)__builtin_ctzll(changes) : (word + 1) * WORD_BITS;
        if (!fits) {
            run_start = page = skip_crowded(arena, page, limit, count, warm_only);
        } else if (page - run_start >= count) {
            *first = run_start;
            return true;
        }
    }
    return false;
}

static bool is_free_and_warm(const sf_arena *arena, uint64_t page)
{
    return is_set(arena->warm, page) && !is_set(arena->used, page);
}

/* Give free pages back to the system, highest first, until at most keep_pages are warm. */
static void punch_holes(sf_arena *arena, uint64_t keep_pages)
{
    if (arena->warm_pages > keep_pages) {
        sf_prefault_stop(arena->prefault);
        arena->prefault = NULL;
    }
    for (uint64_t page = arena->top; page > 0 && arena->warm_pages > keep_pages;) {
        uint64_t end = page;
        while (page > 0 && arena->warm_pages > keep_pages && is_free_and_warm(arena, page - 1)) {
            page--;
            arena->warm[page / WORD_BITS] &= ~bit(page);
            arena->warm_pages--;
        }
        if (page < end) {
            fallocate(arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                      (off_t)(page << arena->page_shift),
                      (off_t)((end - page) << arena->page_shift));
        } else {
            uint64_t word = --page / WORD_BITS;
            if (!(arena->warm[word] & ~arena->used[word]))
                page = word * WORD_BITS;
        }
    }
}

bool sf_arena_acquire(sf_arena *arena, uint64_t bytes, sf_arena_limits limits, uint64_t *offset)
{
    assert(bytes > 0 && limits.used_bytes <= limits.resident_bytes);
    uint64_t count = pages_for(arena, bytes);
    uint64_t resident_pages = limits.resident_bytes >> arena->page_shift;
    uint64_t first;
    if (arena->used_pages + count > limits.used_bytes >> arena->page_shift ||
        !(find_run(arena, count, true, &first) || find_run(arena, count, false, &first)))
        return false;
    uint64_t end = first + count;
    uint64_t cold = 0;
    for (uint64_t word = first / WORD_BITS; word * WORD_BITS < end; word++)
        cold += (uint64_t)__builtin_popcountll(mask_of(word, first, end) & ~arena->warm[word]);
    if (cold > 0 && arena->warm_pages + cold > resident_pages && !limits.urgent)
        return false;

    for (uint64_t page = first; page < end; page++)
        arena->holders[page] = 1;
    for (uint64_t word = first / WORD_BITS; word * WORD_BITS < end; word++) {
        arena->used[word] |= mask_of(word, first, end);
        arena->warm[word] |= mask_of(word, first, end);
    }
    arena->used_pages += count;
    arena->warm_pages += cold;
    arena->top = sf_max(arena->top, end);
    punch_holes(arena, resident_pages);
    *offset = first << arena->page_shift;
    return true;
}

uint64_t sf_arena_shrink(sf_arena *arena, uint64_t offset, uint64_t bytes, uint64_t kept_bytes)
{
    uint64_t kept = sf_min(pages_for(arena, kept_bytes) << arena->page_shift, bytes);
    if (kept < bytes)
        sf_arena_release(arena, offset + kept, bytes - kept);
    return kept;
}

uint64_t sf_arena_retain(sf_arena *arena, uint64_t offset, uint64_t bytes)
{
    uint64_t end = pages_for(arena, offset + bytes);
    for (uint64_t page = offset >> arena->page_shift; page < end; page++) {
        assert(arena->holders[page] > 0);
        arena->holders[page]++;
    }
    return (end - (offset >> arena->page_shift)) << arena->page_shift;
}

void sf_arena_release(sf_arena *arena, uint64_t offset, uint64_t bytes)
{
    uint64_t end = pages_for(arena, offset + bytes);
    for (uint64_t page = offset >> arena->page_shift; page < end; page++) {
        assert(arena->holders[page] > 0);
        if (--arena->holders[page] == 0) {
            arena->used[page / WORD_BITS] &= ~bit(page);
            arena->used_pages--;
        }
    }
}
