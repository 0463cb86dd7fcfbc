/* The simulation's datasets, in memory. */
#ifndef SF_TESTS_SIMULATION_CORPUS_H
#define SF_TESTS_SIMULATION_CORPUS_H

#include "tests/c/tars.h"

enum {
    CORPUS_SHARDS = 5,
    MAX_LISTED_SHARDS = 264,
};

typedef struct {
    struct {
        tar_buffer tar;
        uint8_t *stored;
        size_t stored_bytes;
    } shards[CORPUS_SHARDS];
    /* The dataset's shards, each of which is a copy of one of those above. */
    uint8_t listed[MAX_LISTED_SHARDS];
    uint32_t listed_count;
    uint64_t total_bytes;
    char *index; /* a file, or NULL */
    size_t index_bytes;
    bool is_damaged, is_compressed;
    uint64_t samples; /* before any damage */
} corpus;

/** Make about `bytes` of tars, in shards of uneven sizes. One shard has no samples. */
void corpus_make(corpus *data, uint64_t seed, size_t bytes, bool is_damaged, bool is_compressed);
/** Make MAX_LISTED_SHARDS shards of about `shard_bytes`, and their index. Samples have from half to
 * one and a half times `sample_bytes`. If `is_uneven`, those of the last eleventh are a tenth as
 * large, so that there are as many of either size. */
void corpus_make_large(corpus *data, size_t shard_bytes, size_t sample_bytes, bool is_uneven);
void corpus_free(corpus *data);

#endif
