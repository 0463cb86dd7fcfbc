#include "io/requests/latency_tracker.h"
#include "io/requests/pipelining.h"
#include "io/requests/throttle.h"
#include "tests/c/support.h"

enum {
    BOUND = 32
};

static uint32_t allowance_after(sf_throttle *throttle, unsigned successes, uint64_t now_ms)
{
    while (successes-- > 0)
        sf_throttle_succeeded(throttle, BOUND, throttle->episode, now_ms);
    return sf_throttle_allowance(throttle, BOUND, now_ms);
}

static void a_refusal_pauses_the_host_and_halves_its_limit(void **state)
{
    (void)state;
    sf_throttle throttle = {0};
    assert_int_equal(allowance_after(&throttle, 100, 0), BOUND);
    sf_throttle_refused(&throttle, BOUND, 0, true, 500, 1000);
    assert_int_equal(sf_throttle_allowance(&throttle, BOUND, 1499), 0);
    assert_int_equal(sf_throttle_allowance(&throttle, BOUND, 1500), 16);
    assert_int_equal(sf_throttle_allowance(&throttle, 4, 1500), 4);
    for (int i = 0; i < 10; i++)
        sf_throttle_refused(&throttle, BOUND, throttle.episode, true, 0, 1500);
    assert_int_equal(sf_throttle_allowance(&throttle, BOUND, 1500), 1);
}

static void requests_of_an_earlier_episode_only_extend_the_pause(void **state)
{
    (void)state;
    sf_throttle throttle = {0};
    sf_throttle_refused(&throttle, BOUND, 0, false, 100, 0);
    sf_throttle_refused(&throttle, BOUND, 0, false, 900, 0);
    sf_throttle_refused(&throttle, BOUND, 0, false, 200, 0);
    for (int i = 0; i < 100; i++)
        sf_throttle_succeeded(&throttle, BOUND, 0, 0);
    assert_int_equal(sf_throttle_allowance(&throttle, BOUND, 899), 0);
    assert_int_equal(sf_throttle_allowance(&throttle, BOUND, 900), 16);
}

static void the_limit_grows_by_one_for_each_full_round(void **state)
{
    (void)state;
    sf_throttle throttle = {0};
    sf_throttle_refused(&throttle, BOUND, 0, false, 0, 0);
    assert_int_equal(allowance_after(&throttle, 15, 0), 16);
    assert_int_equal(allowance_after(&throttle, 1, 0), 17);
    assert_int_equal(allowance_after(&throttle, 1000, 0), BOUND);
}

static void a_limit_that_drew_429_is_shunned_ever_longer(void **state)
{
    (void)state;
    static const uint64_t wary_ms[] = {10000, 20000, 40000, 80000, 160000, 300000, 300000};
    sf_throttle throttle = {0};
    uint64_t now_ms = 0;
    for (size_t i = 0; i < SF_COUNT(wary_ms); i++) {
        sf_throttle_refused(&throttle, BOUND, throttle.episode, true, 0, now_ms);
        now_ms += wary_ms[i];
        assert_int_equal(allowance_after(&throttle, 1000, now_ms - 1), BOUND - 1);
        assert_int_equal(allowance_after(&throttle, 1000, now_ms), BOUND);
    }
}

static void the_number_refused_tells_how_many_fit(void **state)
{
    (void)state;
    sf_throttle throttle = {0};
    for (int refused = 0; refused < BOUND - 8; refused++)
        sf_throttle_refused(&throttle, BOUND, 0, true, 1000, 0);
    assert_int_equal(allowance_after(&throttle, 0, 1000), 8);
    assert_int_equal(allowance_after(&throttle, 8, 1000), 9); /* the count may have been too high */
}

static void a_period_in_which_all_are_refused_leaves_no_lasting_limit(void **state)
{
    (void)state;
    sf_throttle throttle = {0};
    for (uint32_t episode = 0; episode < 20; episode++) {
        for (uint32_t sent = allowance_after(&throttle, 0, 0); sent > 0; sent--)
            sf_throttle_refused(&throttle, BOUND, episode, true, 0, 0);
    }
    assert_int_equal(allowance_after(&throttle, 1000, 0), BOUND);
}

static void patience_follows_the_median_of_requests_of_that_size(void **state)
{
    (void)state;
    sf_latency latency = {0};
    for (int i = 0; i < 200; i++) {
        sf_latency_note(&latency, 512, 10);
        sf_latency_note(&latency, 4 * SF_MIB, i % 5 ? 1000 : 60000);
    }
    assert_int_equal(sf_latency_patience_ms(&latency, 100, 0), 2000);
    assert_int_equal(sf_latency_patience_ms(&latency, 100, 2), 8000);
    assert_int_equal(sf_latency_patience_ms(&latency, SF_MIB, 0), UINT32_MAX);
    assert_in_range(sf_latency_patience_ms(&latency, 5 * SF_MIB, 0), 4000, 10000);
}

static void backoff_doubles_with_jitter_up_to_a_cap(void **state)
{
    (void)state;
    static const struct {
        uint32_t failures, min_ms;
    } cases[] = {{1, 10}, {2, 20}, {5, 160}, {9, 2560}, {10, 5000}, {UINT32_MAX, 5000}};
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        uint32_t min_ms = cases[i].min_ms;
        assert_int_equal(sf_backoff_ms(cases[i].failures, 0), min_ms);
        assert_int_equal(sf_backoff_ms(cases[i].failures, min_ms), 2 * min_ms);
        assert_in_range(sf_backoff_ms(cases[i].failures, UINT32_MAX), min_ms, 2 * min_ms);
    }
}

static void pipelining_pauses_for_longer_after_each_failure(void **state)
{
    (void)state;
    sf_pipelining pipelining = {0};
    uint64_t now_ms = 1000;
    assert_int_equal(sf_pipelining_lead_ms(&pipelining, 2, now_ms), 0);
    static const uint64_t minutes[] = {1, 8, 60, 60};
    for (size_t i = 0; i < SF_COUNT(minutes); i++) {
        assert_int_equal(sf_pipelining_lead_ms(&pipelining, 40, now_ms), 50);
        sf_pipelining_failed(&pipelining, now_ms);
        sf_pipelining_failed(&pipelining, now_ms + 5); /* on another connection */
        now_ms += 60000 * minutes[i];
        assert_int_equal(sf_pipelining_lead_ms(&pipelining, 40, now_ms - 1), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_refusal_pauses_the_host_and_halves_its_limit),
        cmocka_unit_test(requests_of_an_earlier_episode_only_extend_the_pause),
        cmocka_unit_test(the_limit_grows_by_one_for_each_full_round),
        cmocka_unit_test(a_limit_that_drew_429_is_shunned_ever_longer),
        cmocka_unit_test(the_number_refused_tells_how_many_fit),
        cmocka_unit_test(a_period_in_which_all_are_refused_leaves_no_lasting_limit),
        cmocka_unit_test(patience_follows_the_median_of_requests_of_that_size),
        cmocka_unit_test(backoff_doubles_with_jitter_up_to_a_cap),
        cmocka_unit_test(pipelining_pauses_for_longer_after_each_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
