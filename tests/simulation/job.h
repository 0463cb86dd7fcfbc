/* The ranks of one machine, as they use a server's streams and rings. */
#ifndef SF_TESTS_SIMULATION_JOB_H
#define SF_TESTS_SIMULATION_JOB_H

#include "runtime/ipc/protocol.h"
#include "tests/simulation/corpus.h"

enum {
    MAX_RANKS = 4,
    MAX_HELD = 3,
};

typedef struct {
    /* What the stream depends on. */
    const corpus *data;
    sf_order_settings order;
    sf_split split; /* without a rank */
    uint64_t epochs;

    /* What it must not depend on. */
    uint64_t memory_bytes;
    uint32_t max_requests, stall_timeout_ms, held_batches;
    uint64_t max_step_ms[MAX_RANKS];
    bool has_vandal; /* a further client, which writes all over its ring and starts anywhere */
    /* For each batch, the chance is one in so many; 0: never. */
    uint64_t nap_odds, index_odds, rank_death_odds, server_death_odds;
} job_settings;

typedef struct {
    uint64_t hashes[MAX_RANKS]; /* of all that each rank got, in its order */
    uint64_t samples;           /* pads aside */
    uint64_t took_ms;
} job_result;

/** Fails the test on wrong bytes, on memory above the setting, and on any error but one that
 * tests/c/scarcity.h has caused. After that a rank starts again from its place. */
job_result job_run(const job_settings *settings);

#endif
