/* What every C test needs: cmocka, seeded randomness and a few assertions. */
#ifndef SF_TESTS_SUPPORT_H
#define SF_TESTS_SUPPORT_H

#include "io/base/base.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/** Any seed will do. It shares nothing with the sampler's own hash. */
typedef struct {
    uint64_t state;
} rng;

static inline uint64_t rng_below(rng *random, uint64_t limit)
{
    random->state = random->state * 6364136223846793005U + 1442695040888963407U;
    uint64_t x = (random->state ^ random->state >> 32) * 0xd6e8feb86659fd93U;
    return (x ^ x >> 32) % limit;
}

static inline bool rng_one_in(rng *random, uint64_t count)
{
    return rng_below(random, count) == 0;
}

static inline void rng_fill(rng *random, uint8_t *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)rng_below(random, 256);
}

/** A copy from malloc without a spare byte, so that ASan sees any read past its end. */
static inline void *exact_copy(const void *data, size_t bytes)
{
    void *copy = malloc(bytes ? bytes : 1);
    if (!copy)
        abort();
    return memcpy(copy, data, bytes);
}

/** An assertion that says which case of a table or which seed failed. */
#define expect(condition, ...)          \
    do {                                \
        if (!(condition)) {             \
            print_error(__VA_ARGS__);   \
            print_error("\n");          \
            fail_msg("%s", #condition); \
        }                               \
    } while (0)

#define assert_contains(text, part) expect(strstr(text, part), "'%s' lacks '%s'", text, part)
#define assert_lacks(text, part) expect(!strstr(text, part), "'%s' holds '%s'", text, part)

#endif
