#include "runtime/ipc/memfd.h"
#include "runtime/server/memory/arena.h"
#include "tests/c/support.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define PAGE ((uint64_t)sysconf(_SC_PAGESIZE))
#define BUDGET (100 * PAGE)
#define NO_ROOM UINT64_MAX

static sf_arena *open_arena(uint64_t max_bytes)
{
    sf_arena *arena;
    sf_failure failure;
    expect(sf_arena_open(4 * max_bytes, &arena, &failure) == 0, "%s", failure.text);
    return arena;
}

static uint64_t acquire(sf_arena *arena, uint64_t bytes, bool urgent)
{
    uint64_t offset;
    sf_arena_limits limits = {BUDGET, BUDGET, urgent};
    return sf_arena_acquire(arena, bytes, limits, &offset) ? offset : NO_ROOM;
}

static uint64_t bytes_in_memory(const sf_arena *arena)
{
    struct stat info;
    assert_int_equal(fstat(sf_arena_reader_fd(arena), &info), 0);
    return (uint64_t)info.st_blocks * 512;
}

static void whole_pages_count_against_the_limit(void **state)
{
    (void)state;
    sf_arena *arena = open_arena(BUDGET);
    assert_int_equal(acquire(arena, PAGE + 1, false), 0);
    assert_int_equal(sf_arena_used_bytes(arena), 2 * PAGE);
    assert_int_equal(acquire(arena, 98 * PAGE + 1, true), NO_ROOM);
    assert_int_equal(acquire(arena, 98 * PAGE, false), 2 * PAGE);
    sf_arena_release(arena, 0, PAGE + 1);
    assert_int_equal(sf_arena_used_bytes(arena), 98 * PAGE);
    assert_int_equal(sf_arena_resident_bytes(arena), BUDGET);
    sf_arena_close(arena);
}

static void retained_pages_outlive_their_range(void **state)
{
    (void)state;
    sf_arena *arena = open_arena(BUDGET);
    assert_int_equal(acquire(arena, BUDGET, false), 0);
    memset(sf_arena_at(arena, 0), 'a', BUDGET);
    uint64_t sample = 50 * PAGE - 1; /* its two bytes lie on two pages */
    sf_arena_retain(arena, sample, 2);
    sf_arena_release(arena, 0, BUDGET);
    assert_int_equal(sf_arena_used_bytes(arena), 2 * PAGE);

    /* The free warm pages are not contiguous, so only an urgent request gives them up. */
    assert_int_equal(acquire(arena, 98 * PAGE, false), NO_ROOM);
    assert_int_equal(acquire(arena, 98 * PAGE, true), 51 * PAGE);
    memset(sf_arena_at(arena, 51 * PAGE), 'b', 98 * PAGE);
    assert_memory_equal(sf_arena_at(arena, sample), "aa", 2);
    assert_int_equal(bytes_in_memory(arena), BUDGET);
    sf_arena_release(arena, sample, 2);
    sf_arena_release(arena, 51 * PAGE, 98 * PAGE);
    assert_int_equal(sf_arena_used_bytes(arena), 0);

    /* Warm pages are taken before the cold ones at the start. */
    assert_int_equal(acquire(arena, 10 * PAGE, false), 49 * PAGE);
    sf_arena_close(arena);
}

static void churn_keeps_contents_and_the_resident_bound(void **state)
{
    (void)state;
    struct {
        uint64_t offset, bytes;
    } held[16] = {{0}};
    sf_arena *arena = open_arena(BUDGET);
    rng random = {1};
    uint64_t used_bytes = 0;
    for (int step = 0; step < 3000; step++) {
        uint8_t i = (uint8_t)rng_below(&random, SF_COUNT(held));
        if (held[i].bytes) {
            for (uint64_t at = 0; at < held[i].bytes; at += PAGE)
                assert_int_equal(*sf_arena_at(arena, held[i].offset + at), i + 1);
            sf_arena_release(arena, held[i].offset, held[i].bytes);
            used_bytes -= held[i].bytes;
            held[i].bytes = 0;
        } else {
            uint64_t bytes = PAGE * (1 + rng_below(&random, 25));
            held[i].offset = acquire(arena, bytes, true);
            assert_int_equal(held[i].offset == NO_ROOM, used_bytes + bytes > BUDGET);
            held[i].bytes = held[i].offset == NO_ROOM ? 0 : bytes;
            for (uint64_t at = 0; at < held[i].bytes; at += PAGE)
                *sf_arena_at(arena, held[i].offset + at) = i + 1;
            used_bytes += held[i].bytes;
        }
        assert_int_equal(sf_arena_used_bytes(arena), used_bytes);
        assert_int_equal(bytes_in_memory(arena), sf_arena_resident_bytes(arena));
        assert_in_range(bytes_in_memory(arena), used_bytes, BUDGET);
    }
    sf_arena_close(arena);
}

static void a_range_takes_the_first_gap_that_fits(void **state)
{
    (void)state;
    enum {
        PAGES = 32768
    };
    static bool is_used[PAGES];
    struct {
        uint64_t first, count;
    } held[40] = {{0}};
    sf_arena *arena = open_arena(PAGES * PAGE / 4);
    const sf_arena_limits limits = {PAGES * PAGE, PAGES * PAGE, true};
    uint64_t offset;
    /* With all pages warm, no gap is preferred for its warmth. */
    assert_true(sf_arena_acquire(arena, PAGES * PAGE, limits, &offset));
    sf_arena_release(arena, 0, PAGES * PAGE);
    rng random = {1};
    for (int step = 0; step < 8000; step++) {
        size_t i = rng_below(&random, SF_COUNT(held));
        sf_arena_release(arena, held[i].first * PAGE, held[i].count * PAGE);
        memset(is_used + held[i].first, false, held[i].count);
        /* Lengths around whole words of the bitmaps are the hard ones. */
        uint64_t count = 64 * (1 + rng_below(&random, 5)) - 2 + rng_below(&random, 5);
        uint64_t first = 0;
        for (uint64_t page = 0; page < first + count; page++)
            first = is_used[page] ? page + 1 : first;
        assert_true(sf_arena_acquire(arena, count * PAGE, limits, &offset));
        assert_int_equal(offset, first * PAGE);
        memset(is_used + first, true, count);
        held[i].first = first;
        held[i].count = count;
    }
    sf_arena_close(arena);
}

static void prefaulted_pages_are_given_back_too(void **state)
{
    (void)state;
    sf_arena *arena = open_arena(16 * SF_MIB);
    sf_arena_prefault(arena, 16 * SF_MIB);
    assert_int_equal(sf_arena_resident_bytes(arena), 16 * SF_MIB);
    assert_int_equal(acquire(arena, PAGE, false), 0);
    assert_int_equal(sf_arena_resident_bytes(arena), BUDGET);
    assert_true(bytes_in_memory(arena) <= BUDGET);
    sf_arena_close(arena);
}

static void readers_see_the_bytes_but_cannot_change_them(void **state)
{
    (void)state;
    sf_arena *arena = open_arena(BUDGET);
    int fd = sf_arena_reader_fd(arena);
    uint64_t offset = acquire(arena, 1, false);
    sf_mapping mapping;
    sf_failure failure;
    assert_int_equal(sf_mapping_open(&mapping, fd, true, &failure), SF_CAUSE_SYSTEM);
    assert_int_equal(sf_mapping_open(&mapping, fd, false, &failure), 0);
    *sf_arena_at(arena, offset) = 'a';
    assert_int_equal(mprotect(mapping.data, PAGE, PROT_READ | PROT_WRITE), -1);
    assert_int_equal(errno, EACCES);
    assert_int_equal(pwrite(fd, "b", 1, (off_t)offset), -1);
    assert_int_equal(ftruncate(fd, 0), -1);
    sf_arena_close(arena);
    assert_int_equal(mapping.data[offset], 'a');
    sf_mapping_close(&mapping);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_pages_count_against_the_limit),
        cmocka_unit_test(retained_pages_outlive_their_range),
        cmocka_unit_test(churn_keeps_contents_and_the_resident_bound),
        cmocka_unit_test(a_range_takes_the_first_gap_that_fits),
        cmocka_unit_test(prefaulted_pages_are_given_back_too),
        cmocka_unit_test(readers_see_the_bytes_but_cannot_change_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
