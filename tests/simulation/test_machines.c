/* usage: test_machines SEEDS [FIRST_SEED]
 *
 * Runs jobs in order 2 on several machines, which share windows' tables. Whatever happens to their
 * messages and to their peers, every rank must get the same samples as on one machine.
 *
 * A job also gets the messages of those before it, so repeat a seed from a multiple of 20 on. */
#include "tests/c/scarcity.h"
#include "tests/simulation/scaled_job.h"

enum {
    SEEDS_A_JOB = 5,
    SEEDS_A_CORPUS = 20,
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
    job.order = (sf_order_settings){.seed = seed, .version = 2, .auto_lanes = seed % 2};
    job.order.mode = rng_one_in(&random, 4) ? SF_ORDER_SHARDS : SF_ORDER_PIECES;
    job.order.lanes = (uint32_t)ONE_OF(&random, 1, 4, 16, 16, 256);
    job.order.piece_bytes = ONE_OF(&random, 0, 5000, 20000, 60000);
    job.order.epoch_size = rng_one_in(&random, 3) ? 50 + rng_below(&random, data->samples) : 0;
    job.is_mix = job.order.epoch_size && rng_one_in(&random, 2);
    job.first_position = rng_one_in(&random, 4) ? rng_below(&random, 50) : 0;
    job.split.batch_size = (uint32_t)ONE_OF(&random, 1, 3, 4);
    job.split.world_size = (uint32_t)ONE_OF(&random, 2, 3, 4, 6, 8);
    job.split.tail = (uint32_t)rng_below(&random, SF_SLICE_EXACT + 1);
    job.epochs = 1 + rng_below(&random, 2);
    return job;
}

static origin_settings healthy_origin(const job_settings *job)
{
    origin_settings origin = scaled_origin(job);
    origin.max_latency_ms = 1;
    origin.bytes_per_ms = SF_MIB;
    return origin;
}

static job_result run_on_one_machine(job_settings job)
{
    job.machines = 1;
    return run_on_network(0, &job, healthy_origin(&job), (network_settings){.keeps_history = true});
}

static job_result run_with_faults(uint64_t seed, job_settings job)
{
    rng random = {~seed};
    job.machines = 2 + (uint32_t)rng_below(&random, job.split.world_size - 1);
    job.has_twins = rng_one_in(&random, 5);
    job.is_synchronous = rng_one_in(&random, 2);
    job.memory_bytes = ONE_OF(&random, SF_MIB, 3 * SF_MIB, 64 * SF_MIB);
    job.max_span_bytes = ONE_OF(&random, 0, 0, 1, 100);
    job.max_requests = (uint32_t)ONE_OF(&random, 1, 8, 32);
    job.held_batches = 1 + (uint32_t)rng_below(&random, MAX_HELD);
    for (size_t rank = 0; rank < MAX_RANKS; rank++)
        job.max_step_ms[rank] = ONE_OF(&random, 1, 1, 20, 500);
    job.max_start_ms = ONE_OF(&random, 0, 100, 30000);
    job.pause_odds = ONE_OF(&random, 0, 0, 200);
    job.freeze_odds = ONE_OF(&random, 0, 0, 200);
    job.index_odds = ONE_OF(&random, 0, 0, 0, 100);
    job.rank_death_odds = ONE_OF(&random, 0, 0, 60);
    job.server_death_odds = ONE_OF(&random, 0, 0, 100);
    job.doomed_machines = rng_one_in(&random, 3) ? rng_below(&random, 256) & ~UINT64_C(1) : 0;
    job.batches_to_live = ONE_OF(&random, 0, 1, 10);
    job.has_faulty_client = seed % 4 == 3;
    origin_settings origin = healthy_origin(&job);
    origin.max_latency_ms = ONE_OF(&random, 1, 30, 400);
    origin.bytes_per_ms = ONE_OF(&random, 200, 20000, SF_MIB);
    origin.fault_percent = ONE_OF(&random, 0, 0, 10);
    origin.gives_no_version = rng_one_in(&random, 4);
    const network_settings network = {.max_delay_ms = ONE_OF(&random, 0, 50, 5000),
                                      .loss_percent = ONE_OF(&random, 0, 0, 10, 90),
                                      .repeat_percent = ONE_OF(&random, 0, 30),
                                      .damage_percent = ONE_OF(&random, 0, 20),
                                      .closed_ms = ONE_OF(&random, 0, 0, 3000),
                                      .outage_odds = ONE_OF(&random, 0, 0, 30),
                                      .keeps_history = seed % SEEDS_A_CORPUS != 0};
    return run_on_network(seed, &job, origin, network);
}

static void peers_and_their_messages_change_nothing(void **state)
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
            expected = run_on_one_machine(job);
        }
        job_result got = run_with_faults(seed, job);
        job_require_same(&got, &expected);
    }
    corpus_free(&data);
}

static job_settings small_job(const corpus *data)
{
    job_settings job = base_job(data, 0);
    job.order = (sf_order_settings){
        .version = 2, .piece_bytes = 20000, .lanes = 2, .mode = SF_ORDER_PIECES};
    job.split = (sf_split){.batch_size = 2, .world_size = 2};
    job.is_mix = false;
    job.first_position = 0;
    job.machines = 2;
    job.epochs = 2;
    return job;
}

static void any_allocation_may_fail(void **state)
{
    (void)state;
    corpus data;
    corpus_make(&data, 0, 50000, false, false);
    job_settings job = small_job(&data);
    job.memory_bytes = SF_MIB;
    job.max_span_bytes = 10;
    job_result expected = run_on_one_machine(job);
    uint64_t nth = 0;
    for (bool has_struck = true; has_struck; nth += 5) {
        scarcity_begin(nth, 1 + nth % 3);
        job_result got = run_on_network(0, &job, healthy_origin(&job), sound_network(&job));
        has_struck = scarcity_end();
        job_require_same(&got, &expected);
    }
    assert_true(nth > 200);
    corpus_free(&data);
}

/* The second corpus differs only where no fingerprint lies, so its messages have the same key. */
static void messages_of_an_earlier_job_are_not_trusted_without_versions(void **state)
{
    (void)state;
    corpus data;
    corpus_make(&data, 0, SF_MIB, false, false);
    data.is_damaged = true;
    job_settings job = small_job(&data);
    origin_settings origin = healthy_origin(&job);
    origin.gives_no_version = true;
    network_settings network = sound_network(&job);
    job_result earlier = run_on_network(0, &job, origin, network);
    for (size_t at = 20 * SF_KIB; at < 60 * SF_KIB; at += 512)
        data.shards[3].stored[at] = data.shards[3].tar.data[at] = 0xee;
    job_result expected = run_on_one_machine(job);
    assert_true(expected.samples < earlier.samples);
    network.keeps_history = true;
    job_result got = run_on_network(1, &job, origin, network);
    job_require_same(&got, &expected);
    assert_int_equal(got.timeouts, 0);
    corpus_free(&data);
}

static const job_shape shape = {.piece_bytes = 160 * SF_KIB, .pieces_a_shard = 4, .lanes = 32};

static double sound_traffic(const job_settings *job)
{
    job_result result = run_on_network(0, job, scaled_origin(job), sound_network(job));
    assert_int_equal(result.samples, job->epochs * job->data->samples);
    assert_int_equal(result.timeouts, 0);
    return traffic_of(job);
}

static void machines_fetch_little_more_than_their_shares(void **state)
{
    (void)state;
    corpus data;
    scaled_corpus_make(&data, shape, false);
    job_settings job = scaled_job(&data, shape, 4);
    double first = sound_traffic(&job);
    job.epochs = 2;
    double second = sound_traffic(&job) - first;
    job.max_span_bytes = 5000; /* a tenth of what a pass has */
    double second_without_spans = sound_traffic(&job) - first;
    corpus_free(&data);
    scaled_corpus_make(&data, shape, true);
    job = scaled_job(&data, shape, 4);
    double uneven = sound_traffic(&job);
    corpus_free(&data);
    expect(first < 1.15 && second < 1.05 && second_without_spans < 1.15 && uneven < 1.6,
           "%.3f, %.3f, %.3f and %.3f", first, second, second_without_spans, uneven);
}

static void a_peer_in_trouble_costs_one_wait_and_its_share(void **state)
{
    (void)state;
    corpus data;
    scaled_corpus_make(&data, shape, false);
    const job_settings sound = scaled_job(&data, shape, 4);
    job_result expected = run_on_network(0, &sound, scaled_origin(&sound), sound_network(&sound));
    double usual = traffic_of(&sound);
    static const struct {
        const char *name;
        job_settings job;
        network_settings network;
        uint64_t timeouts;
        double further_traffic;
    } cases[] = {
        {"all absent", {.doomed_machines = 0xe}, {0}, 1, 0},
        {"one dies", {.doomed_machines = 2, .batches_to_live = 100}, {0}, 1, 0.3},
        {"late starts", {.max_start_ms = 60000}, {0}, 1, 0.1},
        {"late channels", {0}, {.closed_ms = 3000}, 0, 0.4},
        {"lost messages", {0}, {.loss_percent = 5, .damage_percent = 5}, 0, 0.03},
        {"restarts", {.server_death_odds = 500}, {0}, 0, 0.3},
        {"indexes on demand", {.index_odds = 1000}, {0}, 0, 3},
    };
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        job_settings job = sound;
        job.doomed_machines = cases[i].job.doomed_machines;
        job.batches_to_live = cases[i].job.batches_to_live;
        job.max_start_ms = cases[i].job.max_start_ms;
        job.server_death_odds = cases[i].job.server_death_odds;
        job.index_odds = cases[i].job.index_odds;
        network_settings network = cases[i].network;
        network.max_delay_ms = sound_network(&job).max_delay_ms;
        job_result got = run_on_network(0, &job, scaled_origin(&job), network);
        job_require_same(&got, &expected);
        expect(got.timeouts == cases[i].timeouts &&
                   traffic_of(&job) < usual + cases[i].further_traffic &&
                   got.took_ms < expected.took_ms + job.max_start_ms + 5000,
               "%s: %" PRIu64 " timeouts, %.2f times the data, %" PRIu64 " ms", cases[i].name,
               got.timeouts, traffic_of(&job), got.took_ms);
    }
    corpus_free(&data);
}

int main(int argc, char **argv)
{
    seeds = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(peers_and_their_messages_change_nothing),
        cmocka_unit_test(any_allocation_may_fail),
        cmocka_unit_test(messages_of_an_earlier_job_are_not_trusted_without_versions),
        cmocka_unit_test(machines_fetch_little_more_than_their_shares),
        cmocka_unit_test(a_peer_in_trouble_costs_one_wait_and_its_share),
    };
    /* The tests of traffic copy gigabytes, which is too slow for the short runs under sanitizers.
     */
    if (seeds < 100)
        cmocka_set_skip_filter("*_share*");
    if (argc > 2)
        cmocka_set_test_filter(tests->name);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
