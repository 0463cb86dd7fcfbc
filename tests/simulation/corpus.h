/* The simulation's datasets, in memory. */
#ifndef SF_TESTS_SIMULATION_CORPUS_H
#define SF_TESTS_SIMULATION_CORPUS_H

#include "tests/c/tars.h"

enum {
    CORPUS_SHARDS = 5
};

typedef struct {
    struct {
        tar_buffer tar;
        uint8_t *stored;
        size_t stored_bytes;
    } shards[CORPUS_SHARDS];
    bool is_damaged, is_compressed;
    uint64_t samples; /* before any damage */
} corpus;

/** Make about `bytes` of tars, in shards of uneven sizes. One shard has no samples. */
void corpus_make(corpus *data, uint64_t seed, size_t bytes, bool is_damaged, bool is_compressed);
void corpus_free(corpus *data);

#endif
