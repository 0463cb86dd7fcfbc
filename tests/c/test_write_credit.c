#include "io/cache/write_credit.h"
#include "tests/c/support.h"

#define SECOND_US UINT64_C(1000000)

static void waiting_spends_the_credit_and_other_time_refills_it(void **state)
{
    (void)state;
    sf_write_credit credit = {0};
    sf_write_credit_update(&credit, 100 * SECOND_US, true);
    assert_int_equal(sf_write_credit_left_us(&credit), SECOND_US);
    sf_write_credit_update(&credit, 101 * SECOND_US, true);
    assert_int_equal(sf_write_credit_left_us(&credit), SECOND_US / 10);
    sf_write_credit_update(&credit, 150 * SECOND_US, false);
    assert_int_equal(sf_write_credit_left_us(&credit), 0);
    sf_write_credit_update(&credit, 152 * SECOND_US, false);
    assert_int_equal(sf_write_credit_left_us(&credit), SECOND_US / 5);
}

static void only_a_slow_disk_runs_out(void **state)
{
    (void)state;
    static const struct {
        uint64_t bytes_per_second, cpu_wait_percent;
        bool runs_out;
    } cases[] = {
        {3000000, 0, true}, {500000000, 0, true}, {1000000000, 0, false}, {100000000, 90, false}};
    for (size_t i = 0; i < SF_COUNT(cases); i++) {
        sf_write_credit credit = {0};
        for (uint64_t now_us = 0; now_us < 60 * SECOND_US; now_us += SECOND_US / 100) {
            sf_write_credit_earn(&credit, cases[i].bytes_per_second / 100,
                                 cases[i].cpu_wait_percent * 100);
            sf_write_credit_update(&credit, now_us, true);
        }
        assert_int_equal(sf_write_credit_left_us(&credit) == 0, cases[i].runs_out);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waiting_spends_the_credit_and_other_time_refills_it),
        cmocka_unit_test(only_a_slow_disk_runs_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
