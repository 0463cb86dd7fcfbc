/* Runs a training job on one or more machines: simulated clients that use the real server's streams
 * and rings. */
#ifndef SF_TESTS_SIMULATION_JOB_H
#define SF_TESTS_SIMULATION_JOB_H

#include "runtime/ipc/protocol.h"
#include "tests/simulation/corpus.h"

enum {
    MAX_RANKS = 4, /* in most jobs; further ones repeat the settings of these */
    MAX_TRAINERS = 64,
    MAX_HELD = 3,
};

typedef struct {
    /* The samples that each rank gets depend on these. */
    const corpus *data;
    sf_order_settings order;
    sf_split split; /* without a rank */
    uint64_t epochs;
    uint64_t first_position; /* at which all ranks start, without cursors */
    bool is_mix;             /* of the dataset with itself, at 1 to 2; it needs an epoch_size */

    /* They must not depend on these. */
    uint64_t memory_bytes;
    uint32_t max_requests, stall_timeout_ms, held_batches;
    uint64_t max_step_ms[MAX_RANKS];
    bool has_faulty_client; /* one more client, which writes random words to its ring and starts
                               anywhere */
    /* At each batch, the chance of the event is one in so many, or none if it is 0. */
    uint64_t pause_odds, index_odds, rank_death_odds, server_death_odds;
    uint64_t max_span_bytes; /* in place of the usual limit, unless it is 0 */
    bool has_index;          /* the corpus's own */

    /* With two or more machines, the ranks are divided among them, and each has a server and a
     * channel of tests/simulation/network.h. */
    uint32_t machines;
    bool has_twins;        /* each machine is there twice, with the same ranks */
    bool is_synchronous;   /* no rank takes a batch before all have taken the one before */
    uint64_t max_start_ms; /* of each machine */
    uint64_t freeze_odds;  /* of the machine's trainers and its channel, for a long time */
    /* A bit for each machine that dies for good after `batches_to_live`. With 0 it never starts. */
    uint64_t doomed_machines, batches_to_live;
    double request_cost_scale; /* for data that is scaled down; 0 stands for 1 */
} job_settings;

typedef struct {
    uint64_t hashes[MAX_TRAINERS]; /* of every sample that each rank got, in order */
    uint64_t dead_ranks;           /* a bit for each rank that did not get to the end */
    uint64_t timeouts;             /* the most waits for a peer that ran out on one machine */
    uint64_t samples;              /* without pads */
    uint64_t took_ms;
} job_result;

/** Run the job to its end. The test fails on wrong bytes, on memory above the setting, and on any
 * error that tests/c/scarcity.h did not cause. After such an error, a rank starts again from its
 * resume point. */
job_result job_run(const job_settings *settings);

/** Fail the test unless each rank that got to the end got the expected samples. */
void job_require_same(const job_result *got, const job_result *expected);

#endif
