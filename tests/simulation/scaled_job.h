/* A job of a realistic shape, with its bytes scaled down. A piece has about 40 samples. Each
 * machine has one rank, which takes the same samples as several adjacent ranks would. */
#ifndef SF_TESTS_SIMULATION_SCALED_JOB_H
#define SF_TESTS_SIMULATION_SCALED_JOB_H

#include "tests/simulation/job.h"
#include "tests/simulation/network.h"
#include "tests/simulation/origin.h"
#include "tests/simulation/world.h"

typedef struct {
    uint64_t piece_bytes, pieces_a_shard;
    uint32_t lanes;
} job_shape;

static inline void scaled_corpus_make(corpus *data, job_shape shape, bool is_uneven)
{
    corpus_make_large(data, shape.piece_bytes * shape.pieces_a_shard, shape.piece_bytes / 40,
                      is_uneven);
}

static inline job_settings scaled_job(const corpus *data, job_shape shape, uint32_t machines)
{
    return (job_settings){
        .data = data,
        .order = {.version = 2,
                  .piece_bytes = shape.piece_bytes,
                  .lanes = shape.lanes,
                  .mode = SF_ORDER_PIECES},
        .split = {.batch_size = shape.lanes, .world_size = machines, .tail = SF_SLICE_EXACT},
        .epochs = 1,
        /* This is about the automatic budget, scaled down. */
        .memory_bytes = shape.piece_bytes * sf_max(4 * shape.lanes / machines + 11, 64),
        .max_requests = 32,
        .stall_timeout_ms = 30000,
        .held_batches = 1,
        .max_step_ms = {200, 200, 200, 200},
        .machines = machines,
        .is_synchronous = true,
        .request_cost_scale = (double)shape.piece_bytes / SF_PIECE_BYTES,
    };
}

static inline origin_settings scaled_origin(const job_settings *job)
{
    return (origin_settings){.data = job->data,
                             .has_several_clients = true,
                             .bound = job->max_requests * MAX_TRAINERS,
                             .max_latency_ms = 40,
                             .bytes_per_ms = job->order.piece_bytes / 50};
}

/** A channel without faults, which is as slow as a real one. */
static inline network_settings sound_network(const job_settings *job)
{
    return (network_settings){.max_delay_ms = 20 + 8 * (uint64_t)job->machines};
}

static inline job_result run_on_network(uint64_t seed, const job_settings *job,
                                        origin_settings origin, network_settings network)
{
    world_begin(seed);
    origin_begin(&origin);
    network_begin(&network);
    return job_run(job);
}

/** What all machines of the latest job have fetched, as a multiple of the dataset. */
static inline double traffic_of(const job_settings *job)
{
    return (double)origin_so_far().bytes / (double)job->data->total_bytes;
}

#endif
