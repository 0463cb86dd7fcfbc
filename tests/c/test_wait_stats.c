#include "runtime/ipc/wait_stats.h"
#include "tests/c/support.h"

static uint64_t now_us = 1;

static void take_steps(sf_wait_stats *wait_stats, int steps, uint64_t training_ms,
                       uint64_t network_ms, uint64_t work_ms)
{
    for (; steps > 0; steps--) {
        sf_wait_stats_switch(wait_stats, SF_ACTIVITY_NETWORK, now_us += 1000 * training_ms);
        sf_wait_stats_switch(wait_stats, SF_ACTIVITY_WORK, now_us += 1000 * network_ms);
        sf_wait_stats_hand_over(wait_stats, 10, 0, 0, now_us += 1000 * work_ms);
    }
}

static void the_verdict_follows_the_last_seconds_and_totals_leave_out_the_start(void **state)
{
    (void)state;
    sf_wait_stats wait_stats = {0};
    assert_non_null(strstr(sf_wait_stats_read(wait_stats, now_us).verdict, "not asked"));
    sf_wait_stats_switch(&wait_stats, SF_ACTIVITY_NETWORK, now_us);
    assert_true(sf_wait_stats_read(wait_stats, now_us + 9000000).seconds[SF_ACTIVITY_NETWORK] == 0);
    take_steps(&wait_stats, 1, 0, 60000, 0);
    take_steps(&wait_stats, 1000, 99, 1, 0);
    sf_wait_summary reading = sf_wait_stats_read(wait_stats, now_us);
    assert_string_equal(reading.bottleneck, "trainer");
    assert_int_equal(reading.samples, 10010);
    assert_float_equal(reading.seconds[SF_ACTIVITY_NETWORK], 1, 0.001);
    assert_float_equal(reading.samples_per_second, 100, 3);
    take_steps(&wait_stats, 100, 50, 10, 40);
    assert_string_equal(sf_wait_stats_read(wait_stats, now_us).bottleneck, "workers");
    sf_wait_stats_switch(&wait_stats, SF_ACTIVITY_NETWORK, now_us);
    assert_string_equal(sf_wait_stats_read(wait_stats, now_us + 9000000).bottleneck, "network");
}

static void a_rate_follows_its_counter_and_fades_when_that_stands_still(void **state)
{
    (void)state;
    sf_rate rate = {0};
    for (uint64_t step = 0; step < 99; step++)
        sf_rate_update(&rate, 1000 * step, now_us += 100000);
    assert_float_equal(sf_rate_update(&rate, 99000, now_us += 100000), 10000, 10);
    assert_true(sf_rate_update(&rate, 99000, now_us + 60000000) < 100);
}

static void any_bytes_give_a_reading(void **state)
{
    (void)state;
    rng random = {0};
    for (int i = 0; i < 1000; i++) {
        sf_wait_stats wait_stats;
        rng_fill(&random, (uint8_t *)&wait_stats, sizeof wait_stats);
        sf_wait_summary reading = sf_wait_stats_read(wait_stats, rng_below(&random, UINT64_MAX));
        assert_true(reading.waiting_share >= 0 && reading.waiting_share <= 1 &&
                    reading.samples_per_second >= 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_verdict_follows_the_last_seconds_and_totals_leave_out_the_start),
        cmocka_unit_test(a_rate_follows_its_counter_and_fades_when_that_stands_still),
        cmocka_unit_test(any_bytes_give_a_reading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
