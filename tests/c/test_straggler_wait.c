#include "runtime/server/memory/straggler_wait.h"
#include "tests/c/support.h"

static void one_wait_ends_after_two_seconds(void **state)
{
    (void)state;
    sf_straggler_wait wait = {.started = 1, .expected = 2};
    for (uint64_t now_ms = 5000; now_ms < 7000; now_ms += 250) {
        sf_straggler_wait_update(&wait, now_ms);
        assert_true(sf_straggler_wait_continue(&wait));
        assert_int_equal(sf_straggler_wait_deadline_ms(&wait), 7000);
    }
    assert_true(sf_straggler_wait_expects_more(&wait));
    sf_straggler_wait_update(&wait, 7000);
    assert_false(sf_straggler_wait_continue(&wait));
    assert_false(sf_straggler_wait_expects_more(&wait));
}

static void waits_take_a_fifth_of_the_time(void **state)
{
    (void)state;
    sf_straggler_wait wait = {0};
    uint64_t waited_ms = 0;
    for (uint64_t now_ms = 0; now_ms < 102000; now_ms++) {
        sf_straggler_wait_update(&wait, now_ms);
        waited_ms += sf_straggler_wait_continue(&wait);
    }
    assert_in_range(waited_ms, 2000 + 19990, 2000 + 20010);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_wait_ends_after_two_seconds),
        cmocka_unit_test(waits_take_a_fifth_of_the_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
