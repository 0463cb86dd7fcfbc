/* usage: test_simulation SEEDS [FIRST_SEED]
 *
 * Runs the server's request pool, read-ahead and arena under random faults, budgets and consumers.
 * Every rank must get the same samples as in the same job without faults. */
#include "tests/c/scarcity.h"
#include "tests/simulation/job.h"
#include "tests/simulation/origin.h"
#include "tests/simulation/world.h"

enum {
    SEEDS_A_JOB = 10,
    SEEDS_A_CORPUS = 50,
};

static uint64_t first_seed, seeds;

static job_settings base_job(const corpus *data, uint64_t seed)
{
    rng random = {seed};
    job_settings job = {.data = data,
                        .memory_bytes = 64 * SF_MIB,
                        .max_requests = 32,
                        .stall_timeout_ms = 30000,
                        .held_batches = 1,
                        .max_step_ms = {1, 1, 1, 1}};
    job.order.seed = seed;
    job.order.version = 1 + (uint32_t)(seed % 3 != 0);
    job.order.auto_lanes = seed % 2;
    job.order.mode = (uint32_t)ONE_OF(&random, SF_ORDER_PIECES, SF_ORDER_PIECES, SF_ORDER_PIECES,
                                      SF_ORDER_SHARDS, SF_ORDER_STORAGE, SF_ORDER_SAMPLES);
    job.order.lanes = (uint32_t)ONE_OF(&random, 1, 2, 4, 16, 256);
    job.order.piece_bytes = ONE_OF(&random, 0, 0, 5000, 60000, 300000);
    job.order.epoch_size = rng_one_in(&random, 3) ? 1 + rng_below(&random, data->samples) : 0;
    job.split.batch_size = (uint32_t)ONE_OF(&random, 1, 3, 4);
    job.split.world_size = 1 + (uint32_t)rng_below(&random, MAX_RANKS);
    job.split.tail = (uint32_t)rng_below(&random, SF_SLICE_EXACT + 1);
    job.epochs = 1 + rng_below(&random, 2);
    return job;
}

static origin_settings healthy_origin(const job_settings *job)
{
    return (origin_settings){
        .data = job->data, .bound = job->max_requests, .max_latency_ms = 1, .bytes_per_ms = SF_MIB};
}

static job_result run(uint64_t seed, const job_settings *job, origin_settings origin)
{
    world_begin(seed);
    origin_begin(&origin);
    return job_run(job);
}

static job_result run_without_faults(uint64_t seed, const job_settings *job)
{
    job_result result = run(seed, job, healthy_origin(job));
    uint64_t epoch = job->order.epoch_size ? job->order.epoch_size : job->data->samples;
    if (job->split.tail != SF_SLICE_DROP && (job->order.epoch_size || !job->data->is_damaged))
        require(result.samples == job->epochs * epoch, "samples are missing");
    return result;
}

static job_result run_with_faults(uint64_t seed, job_settings job)
{
    rng random = {~seed};
    job.memory_bytes = ONE_OF(&random, SF_MIB, SF_MIB, 3 * SF_MIB / 2, 3 * SF_MIB, 64 * SF_MIB);
    job.max_requests = (uint32_t)ONE_OF(&random, 1, 2, 8, 32);
    job.stall_timeout_ms = (uint32_t)ONE_OF(&random, 5000, 30000);
    job.held_batches = 1 + (uint32_t)rng_below(&random, MAX_HELD);
    for (size_t rank = 0; rank < MAX_RANKS; rank++)
        job.max_step_ms[rank] = ONE_OF(&random, 1, 1, 20, 500);
    job.pause_odds = ONE_OF(&random, 0, 100);
    job.index_odds = ONE_OF(&random, 0, 0, 1, 50);
    job.rank_death_odds = ONE_OF(&random, 0, 0, 60);
    job.server_death_odds = ONE_OF(&random, 0, 0, 150);
    job.has_faulty_client = seed % 4 == 3;
    origin_settings origin = healthy_origin(&job);
    origin.max_latency_ms = ONE_OF(&random, 1, 30, 400);
    origin.bytes_per_ms = ONE_OF(&random, 200, 20000, SF_MIB);
    origin.fault_percent = ONE_OF(&random, 0, 3, 20, 50);
    origin.capacity = ONE_OF(&random, 0, 0, 3);
    origin.signature_ms = ONE_OF(&random, 0, 0, 1000);
    origin.ignores_range = rng_one_in(&random, 10);
    origin.down_from_ms = rng_below(&random, 20000);
    origin.down_until_ms = origin.down_from_ms + ONE_OF(&random, 0, 500, 60000);
    return run(seed, &job, origin);
}

static void faults_budgets_and_consumers_change_nothing(void **state)
{
    (void)state;
    corpus data = {0};
    job_settings job;
    job_result expected;
    for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++) {
        uint64_t kind = seed / SEEDS_A_CORPUS;
        if (seed % SEEDS_A_CORPUS == 0 || seed == first_seed) {
            corpus_free(&data);
            corpus_make(&data, kind, 2 * SF_MIB, kind % 2, kind % 5 >= 3);
        }
        if (seed % SEEDS_A_JOB == 0 || seed == first_seed) {
            job = base_job(&data, seed / SEEDS_A_JOB);
            expected = run_without_faults(seed, &job);
        }
        job_result got = run_with_faults(seed, job);
        job_require_same(&got, &expected);
    }
    corpus_free(&data);
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    static const struct {
        uint32_t mode;
        bool is_damaged, is_compressed, has_index, ignores_range;
        uint64_t epoch_size, signature_ms;
    } cases[] = {
        {SF_ORDER_PIECES, true, false, true, false, 0, 1000},
        {SF_ORDER_SHARDS, true, true, false, false, 0, 0},
        {SF_ORDER_SAMPLES, false, true, false, true, 8, 0},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        corpus data;
        corpus_make(&data, i, 100000, cases[i].is_damaged, cases[i].is_compressed);
        job_settings job = base_job(&data, 0);
        job.order = (sf_order_settings){.version = 1,
                                        .piece_bytes = 20000,
                                        .epoch_size = cases[i].epoch_size,
                                        .lanes = 2,
                                        .mode = cases[i].mode};
        job.split = (sf_split){.batch_size = 2, .world_size = 2};
        job.epochs = 2;
        job.memory_bytes = SF_MIB;
        job.index_odds = cases[i].has_index ? 3 : 0;
        origin_settings origin = healthy_origin(&job);
        origin.ignores_range = cases[i].ignores_range;
        origin.signature_ms = cases[i].signature_ms;
        job_result expected = run(0, &job, origin);
        uint64_t nth = 0;
        for (bool has_struck = true; has_struck; nth++) {
            scarcity_begin(nth / 2, nth % 2 ? 5 : 1);
            job_result got = run(0, &job, origin);
            has_struck = scarcity_end();
            job_require_same(&got, &expected);
        }
        assert_true(nth > 200);
        corpus_free(&data);
    }
}

static job_settings long_job(corpus *data)
{
    corpus_make(data, 0, 4 * SF_MIB, false, false);
    job_settings job = base_job(data, 0);
    job.order = (sf_order_settings){.version = 1, .lanes = 1, .mode = SF_ORDER_SAMPLES};
    job.split = (sf_split){.batch_size = 8, .world_size = 1};
    job.epochs = 20;
    return job;
}

static void a_host_limit_of_eight_requests_is_learned(void **state)
{
    (void)state;
    corpus data;
    job_settings job = long_job(&data);
    origin_settings origin = healthy_origin(&job);
    origin.max_latency_ms = 200;
    origin.capacity = 8;
    job_result learning = run(0, &job, origin);
    origin_counts counts = origin_so_far();
    job.max_requests = 8;
    job_result configured = run(0, &job, origin);
    assert_in_range(counts.refused, 1, counts.requests / 100);
    assert_in_range(learning.took_ms, configured.took_ms * 9 / 10, configured.took_ms * 11 / 10);
    corpus_free(&data);
}

static void one_very_slow_request_is_hedged(void **state)
{
    (void)state;
    corpus data;
    job_settings job = long_job(&data);
    job.epochs = 1;
    for (job.max_requests = 1; job.max_requests <= 8; job.max_requests *= 8) {
        origin_settings origin = healthy_origin(&job);
        job_result healthy = run(0, &job, origin);
        uint64_t requests = origin_so_far().requests;
        origin.stalled_request = requests / 2;
        /* With one slot there is no hedge, so the slow transfer is aborted and resumed. */
        assert_in_range(run(0, &job, origin).took_ms, 2000,
                        healthy.took_ms + (job.max_requests > 1 ? 2200 : 4200));
        assert_int_equal(origin_so_far().requests, requests + 1);
    }
    corpus_free(&data);
}

int main(int argc, char **argv)
{
    seeds = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(faults_budgets_and_consumers_change_nothing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(a_host_limit_of_eight_requests_is_learned),
        cmocka_unit_test(one_very_slow_request_is_hedged),
    };
    if (argc > 2)
        cmocka_set_test_filter(tests->name);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
