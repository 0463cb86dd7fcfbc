/* Units, arithmetic, hashes and clocks that all of io/ and runtime/ use. */
#ifndef SF_IO_BASE_BASE_H
#define SF_IO_BASE_BASE_H

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define SF_KIB (UINT64_C(1) << 10)
#define SF_MIB (UINT64_C(1) << 20)
#define SF_GIB (UINT64_C(1) << 30)

#define SF_COUNT(array) (sizeof(array) / sizeof *(array))
#define SF_CONTAINER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer) - offsetof(type, member)))

/** A callback that says that a call which returned SF_PENDING is worth repeating. */
typedef struct {
    void (*call)(void *owner);
    void *owner;
} sf_waker;

static inline void sf_wake(sf_waker waker)
{
    waker.call(waker.owner);
}

static inline uint64_t sf_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t sf_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static inline uint64_t sf_clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return sf_min(sf_max(value, low), high);
}

static inline uint64_t sf_round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

static inline bool sf_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static inline bool sf_starts_in_any_case(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

/** FNV-1a, for telling a few short names apart. */
#define SF_HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t sf_hash_byte(uint64_t hash, uint8_t byte)
{
    return (hash ^ byte) * 0x100000001b3U;
}

static inline uint64_t sf_hash_bytes(uint64_t hash, const char *text, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = sf_hash_byte(hash, (uint8_t)text[i]);
    return hash;
}

static inline uint64_t sf_hash_number(uint64_t hash, uint64_t number)
{
    for (unsigned shift = 0; shift < 64; shift += 8)
        hash = sf_hash_byte(hash, (uint8_t)(number >> shift));
    return hash;
}

static inline uint64_t sf_hash_text(const char *text)
{
    return sf_hash_bytes(SF_HASH_START, text, strlen(text));
}

/** Returns 0 if the clock cannot be read. */
static inline uint64_t sf_clock_us(clockid_t clock)
{
    struct timespec now = {0, 0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static inline uint64_t sf_now_us(void)
{
    return sf_clock_us(CLOCK_MONOTONIC);
}

static inline uint64_t sf_now_ms(void)
{
    return sf_now_us() / 1000;
}

/** A number that no other process, here or on another machine, is likely to have. */
static inline uint64_t sf_unique_number(void)
{
    uint64_t number;
    if (getrandom(&number, sizeof number, 0) != sizeof number)
        number = (uint64_t)getpid() << 32 ^ sf_now_us();
    return number;
}

static inline unsigned sf_usable_cpus(void)
{
    cpu_set_t cpus;
    bool known = sched_getaffinity(0, sizeof cpus, &cpus) == 0;
    return (unsigned)(known ? CPU_COUNT(&cpus) : sysconf(_SC_NPROCESSORS_ONLN));
}

/** Close *fd if it is open, and set it to -1. */
static inline void sf_fd_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

#endif
