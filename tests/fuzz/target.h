/* A fuzz target. It is linked with libFuzzer for scripts/fuzz, and with replay.c for the tests. */
#ifndef SF_TESTS_FUZZ_TARGET_H
#define SF_TESTS_FUZZ_TARGET_H

#include "io/base/failure.h"
#include "tests/c/support.h"

/** Aborts if a parser's promise is broken. Any allocation may fail. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

typedef void seed_taker(const void *data, size_t bytes);

/** Pass on some valid inputs to start from. */
void make_seeds(seed_taker *take);

#define insist(condition)                                                   \
    do {                                                                    \
        if (!(condition)) {                                                 \
            fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                        \
        }                                                                   \
    } while (0)

/** Whether a call went well. Otherwise it must have said why. */
static inline bool went_well(int rc, const sf_failure *failure)
{
    insist(rc >= 0 || (failure->cause == rc && *failure->text));
    return rc >= 0;
}

static inline void take_texts(seed_taker *take, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        take(texts[i], strlen(texts[i]));
}

#endif
