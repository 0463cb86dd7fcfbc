/* Runs a training job on one machine: simulated clients that use the real server's streams and
 * rings. */
#ifndef SF_TESTS_SIMULATION_JOB_H
#define SF_TESTS_SIMULATION_JOB_H

#include "runtime/ipc/protocol.h"
#include "tests/simulation/corpus.h"

enum {
    MAX_RANKS = 4,
    MAX_HELD = 3,
};

typedef struct {
    /* The samples that each rank gets depend on these. */
    const corpus *data;
    sf_order_settings order;
    sf_split split; /* without a rank */
    uint64_t epochs;

    /* They must not depend on these. */
    uint64_t memory_bytes;
    uint32_t max_requests, stall_timeout_ms, held_batches;
    uint64_t max_step_ms[MAX_RANKS];
    bool has_faulty_client; /* one more client, which writes random words to its ring and starts
                               anywhere */
    /* At each batch, the chance of the event is one in so many, or none if it is 0. */
    uint64_t pause_odds, index_odds, rank_death_odds, server_death_odds;
} job_settings;

typedef struct {
    uint64_t hashes[MAX_RANKS]; /* of every sample that each rank got, in order */
    uint64_t samples;           /* without pads */
    uint64_t took_ms;
} job_result;

/** Run the job to its end. The test fails on wrong bytes, on memory above the setting, and on any
 * error that tests/c/scarcity.h did not cause. After such an error, a rank starts again from its
 * resume point. */
job_result job_run(const job_settings *settings);

#endif
