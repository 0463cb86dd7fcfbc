/* A mix that has something in each part of an OPEN message and of a state. */
#ifndef SF_TESTS_FUZZ_SPECS_H
#define SF_TESTS_FUZZ_SPECS_H

#include "runtime/ipc/protocol.h"

static inline int encode_example(sf_open_request *open, uint32_t shard_files, sf_failure *failure)
{
    static const char *const headers[] = {"A: 1"};
    static const char *const index[] = {"/d/index"};
    static const char *const locations[] = {"/d/a.tar", "https://data.test/b.tar"};
    static const sf_hint hints[] = {{0}, {10240, 5, 0, true, false}};
    static const uint64_t ids[] = {5, 3};
    static const uint64_t starts[] = {0, 50};
    static const uint64_t weights[] = {1, 2, 2, 3};
    static const sf_mix_source_spec parts[] = {{0, 4, 11, NULL, 0, 0}, {1, 4, 12, ids, 2, 0}};
    static const sf_dataset_spec datasets[] = {
        {.access = {.headers = headers, .header_count = 1, .stall_timeout_ms = 1},
         .requirement = "cls/jpg;png",
         .shards = 1},
        {.access.stall_timeout_ms = 1,
         .index = index,
         .index_count = 1,
         .first_shard = 1,
         .shards = 1},
    };
    const sf_feed_spec feed = {
        .split = {8, 1, 4, SF_SLICE_DROP}, .max_requests = 1, .held_batches = 1};
    const sf_stream_spec stream = {
        .order = {7, 4096, shard_files > 1 ? 1000 : 0, 4, SF_ORDER_SHARDS, 1, false, 0, 0, 0},
        .cache_folder = "/cache",
        .datasets = datasets,
        .dataset_count = shard_files,
        .sources = parts,
        .weights = {shard_files, shard_files, starts, weights},
        .locations = locations,
        .hints = hints,
        .shards = shard_files,
    };
    return sf_open_request_encode(open, &feed, &stream, failure);
}

#endif
